package auth

import (
	"context"
	"crypto/md5"
	"crypto/subtle"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	minPassword = 8  // characters
	maxPassword = 72 // bytes; bcrypt reads no more
	// maxCost keeps a hash from elsewhere from making each guess dear, and its name known by the wait.
	maxCost   = 12
	apr1Magic = "$apr1$"
)

var (
	bcryptHash = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}$`)
	apr1Hash   = regexp.MustCompile(`^\$apr1\$([^$]{1,8})\$[./A-Za-z0-9]{22}$`)
	// anyHash is the start of a hash of any scheme, which must not be taken for a password.
	anyHash = regexp.MustCompile(`^(\$(apr1|\d[a-z]?|y|argon2\w*|pbkdf2[-\w]*|scrypt)\$|\{S?SHA\})`)
)

// IsHash reports whether text is a hash of some scheme, usable or not.
func IsHash(text string) bool { return anyHash.MatchString(text) }

// CheckPassword refuses a password that cannot be set.
func CheckPassword(password string) error {
	if utf8.RuneCountInString(password) < minPassword || len(password) > maxPassword {
		return domain.Errorf(domain.ErrInvalid, "a password needs at least %d characters and at most %d bytes; choose another", minPassword, maxPassword)
	}
	return nil
}

// CheckPasswordOrHash refuses what is neither a password that can be set nor a hash that can be used.
func CheckPasswordOrHash(text string) error {
	if !IsHash(text) {
		return CheckPassword(text)
	}
	if cost, err := bcrypt.Cost([]byte(text)); apr1Hash.MatchString(text) || bcryptHash.MatchString(text) && err == nil && cost <= maxCost {
		return nil
	}
	return domain.Errorf(domain.ErrInvalid, "the password's hash is neither bcrypt of cost %d or less nor apr1; make one with `htpasswd -nB -C 10 NAME`", maxCost)
}

// Hash checks a new password and hashes it, taking turns with those who sign in.
func (a *Authenticator) Hash(ctx context.Context, password string) (string, error) {
	if err := CheckPassword(password); err != nil {
		return "", err
	}
	if err := a.passwords.cores.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer a.passwords.cores.Release(1)
	hash, err := bcrypt.GenerateFromPassword([]byte(password), a.passwords.cost)
	return string(hash), err
}

// HashUnlessHashed is [Authenticator.Hash] for text that may already be a hash, as from htpasswd or an export.
func (a *Authenticator) HashUnlessHashed(ctx context.Context, text string) (string, error) {
	if IsHash(text) {
		return text, CheckPasswordOrHash(text)
	}
	return a.Hash(ctx, text)
}

func matches(hash, password string) bool {
	if len(password) > maxPassword {
		return false
	}
	if parts := apr1Hash.FindStringSubmatch(hash); parts != nil {
		return subtle.ConstantTimeCompare([]byte(apr1(password, parts[1])), []byte(hash)) == 1
	}
	return bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil
}

// apr1 is Apache's variant of MD5-crypt, which htpasswd writes by default. It is only ever checked, never stored anew.
func apr1(password, salt string) string {
	sum := func(text string) string {
		digest := md5.Sum([]byte(text))
		return string(digest[:])
	}
	text := password + apr1Magic + salt + strings.Repeat(sum(password+salt+password), len(password)/md5.Size+1)[:len(password)]
	for bits := len(password); bits > 0; bits >>= 1 {
		text += [2]string{password[:1], "\x00"}[bits&1]
	}
	digest := sum(text)
	for round := range 1000 {
		head, tail := digest, password
		if round%2 == 1 {
			head, tail = tail, head
		}
		if round%3 != 0 {
			head += salt
		}
		if round%7 != 0 {
			head += password
		}
		digest = sum(head + tail)
	}

	const digits = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	hash := []byte(apr1Magic + salt + "$")
	for _, group := range [][]int{{0, 6, 12}, {1, 7, 13}, {2, 8, 14}, {3, 9, 15}, {4, 10, 5}, {11}} {
		bits := 0
		for _, i := range group {
			bits = bits<<8 | int(digest[i])
		}
		for range len(group) + 1 {
			hash, bits = append(hash, digits[bits&63]), bits>>6
		}
	}
	return string(hash)
}
