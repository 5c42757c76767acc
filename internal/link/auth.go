package link

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

// tooManyFailures is what sshd says when it hangs up at MaxAuthTries, in lower case.
const tooManyFailures = "too many authentication failures"

// authenticator chooses each step of logging in to one host.
type authenticator struct {
	login         *login
	host          sshconfig.Host
	namedKeysOnly bool
	last          bool // it is no jump host
	wire          *watchedConn

	// crowdedOut is set if the agent's other keys used up the host's patience, though it would have taken an answer.
	crowdedOut bool

	started  bool
	keys     []identity // yet to be offered
	notes    []string   // why some keys could not be
	offered  []string
	allowed  []string
	step     step // the one that the host has yet to judge
	passed   int  // steps of a login that has several
	wrong    int  // answers
	unusable []string
	failure  error // from the user's side, which the library would pass over
}

type step struct {
	method   string
	key      identity
	answered bool
	stored   bool // the answer was the target's password
}

// next is called after each step that did not finish the login.
func (a *authenticator) next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	switch {
	case a.failure != nil:
		return nil, a.failure
	case a.wire.broken.Load():
		return nil, fmt.Errorf("the host hung up: %w", io.ErrUnexpectedEOF)
	}
	a.login.watch(stepTimeout, "%s did not go on with the login", describe(a.host))
	if !a.started {
		a.started = true
		a.keys, a.notes = a.identities()
	}
	a.allowed = state.AllowedMethods
	switch passed := len(state.PartialSuccessMethods); {
	case passed > a.passed:
		a.passed = passed
	case a.step.stored && !a.step.answered:
		return nil, domain.Errorf(domain.ErrForbidden, "%s refused the password of %s; correct it, or remove it to be asked", describe(a.host), a.host.User)
	case a.step.answered:
		if a.wrong++; a.wrong >= a.tries() {
			return nil, a.refusal()
		}
		a.login.terminal.tell("Permission denied, please try again.")
	case a.step.method == sshconfig.MethodInteractive:
		a.unusable = append(a.unusable, a.step.method) // it failed without a question
	}
	for _, method := range a.host.Methods {
		if !a.possible(method) {
			continue
		}
		a.step = step{method: method}
		switch method {
		case sshconfig.MethodKey:
			return ssh.PublicKeysCallback(a.nextKey), nil
		case sshconfig.MethodInteractive:
			return ssh.KeyboardInteractive(a.challenge), nil
		default:
			return ssh.PasswordCallback(func() (string, error) {
				return a.answer(fmt.Sprintf("%s@%s's password: ", a.host.User, a.host.HostName), false)
			}), nil
		}
	}
	return nil, a.refusal()
}

func (a *authenticator) tries() int { return min(a.host.PasswordPrompts, maxTries) }

func (a *authenticator) possible(method string) bool {
	if !slices.Contains(a.allowed, method) || slices.Contains(a.unusable, method) {
		return false
	}
	if method == sshconfig.MethodKey {
		return len(a.keys) > 0
	}
	return a.tries() > 0
}

// nextKey offers one key, so that we know which one the host is judging.
func (a *authenticator) nextKey() ([]ssh.Signer, error) {
	a.step.key, a.keys = a.keys[0], a.keys[1:]
	a.offered = append(a.offered, a.step.key.name)
	signer, err := a.step.key.signer()
	return []ssh.Signer{signer}, err
}

func (a *authenticator) challenge(name, instruction string, questions []string, echo []bool) ([]string, error) {
	if len(questions) == 0 {
		a.login.terminal.notify(name + "\n" + instruction)
		return nil, nil
	}
	a.login.terminal.tell(name)
	a.login.terminal.tell(instruction)
	answers := make([]string, len(questions))
	for i, question := range questions {
		var err error
		// Says who asks, since jump hosts share the terminal and a host writes its own prompts.
		if answers[i], err = a.answer(fmt.Sprintf("(%s@%s) %s", a.host.User, a.host.Alias, question), echo[i]); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

func (a *authenticator) answer(prompt string, echo bool) (string, error) {
	if password, known := a.login.storedAnswer(prompt, a.last && !echo); known {
		a.step.stored = true
		return password, nil
	}
	if a.passed == 0 && a.wrong == 0 && !a.step.answered {
		for _, note := range a.notes { // they may be why it has come to a question
			progress.Warn(a.login.ctx, "%s: %s", a.host.Alias, note)
		}
	}
	answer, err := a.login.terminal.ask(prompt, echo)
	a.step.answered, a.failure = err == nil, err
	return answer, err
}

// passwordPrompt tells a question for the account's password from one for a code, which some hosts call a one-time password.
var passwordPrompt = regexp.MustCompile(`(?i)(^|\) |'s )password( for \S+)?: *$`)

// storedAnswer returns the target's password, once in a login, if the prompt is the target's and asks for that.
func (l *login) storedAnswer(prompt string, fromTarget bool) (password string, known bool) {
	if fromTarget && passwordPrompt.MatchString(prompt) {
		password, l.route.Password = l.route.Password, ""
	}
	return password, password != ""
}

// explain turns the host's hanging up at its limit of tries into a refusal, and leaves other errors alone.
func (a *authenticator) explain(err error) error {
	switch {
	case a.failure != nil:
		return a.failure
	case !strings.Contains(strings.ToLower(err.Error()), tooManyFailures):
		return err
	case a.step.answered:
		a.wrong++
	case a.step.key.stray:
		a.crowdedOut = slices.ContainsFunc(a.host.Methods, func(m string) bool { return m != sshconfig.MethodKey && a.possible(m) })
		a.notes = append(a.notes, "it hung up while ssh-agent's keys were being tried, so name the right one with IdentityFile")
	}
	return a.refusal()
}

func (a *authenticator) refusal() error {
	who := fmt.Sprintf("%s refused the login of %s", describe(a.host), a.host.User)
	if a.wrong > 0 {
		return domain.Errorf(domain.ErrForbidden, "%s: the password or code was not accepted (tries: %d; a code works only once); run `aloft login %s` to try again",
			who, a.wrong, a.login.options.Site)
	}
	var causes []string
	switch {
	case a.passed > 0:
		causes = append(causes, "it wants a further step")
	case len(a.offered) > 0:
		causes = append(causes, "it accepted none of "+strings.Join(a.offered, ", "))
	case slices.Contains(a.allowed, sshconfig.MethodKey):
		causes = append(causes, "there was no key to offer")
	}
	causes = append(append(causes, a.notes...), "it takes "+printable(strings.Join(a.allowed, ", ")))
	next := fmt.Sprintf("Check User, IdentityFile and the ways of logging in for %s in %s", a.host.Alias, a.login.route.config)
	if a.last && a.login.options.Target != nil {
		next = "Check the user, key and password that were given for it"
	}
	if a.login.route.Account != nil {
		next = fmt.Sprintf("Add the line that `aloft login %s --key` prints to ~/.ssh/authorized_keys there, and run `aloft login %[1]s`", a.login.options.Site)
	} else if slices.ContainsFunc(a.allowed, func(m string) bool { return strings.HasPrefix(m, "gssapi") }) {
		next += "; for Kerberos, set the site to use the system's ssh"
	}
	return domain.Errorf(domain.ErrForbidden, "%s: %s. %s", who, strings.Join(causes, "; "), next)
}
