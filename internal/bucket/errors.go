package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// ErrUnreachable marks a failure that may pass.
var ErrUnreachable = errors.New("cannot reach")

// IsMissing reports whether a call failed because there is no such bucket or object.
func IsMissing(err error) bool { return domain.KindOf(err) == domain.ErrNotFound }

// IsDenied reports whether a call failed for its credentials.
func IsDenied(err error) bool { return domain.KindOf(err) == domain.ErrForbidden }

var badKeys = []string{"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidSecurity", "TokenRefreshRequired"}

func (c *Client) where() string { return cmp.Or(c.Endpoint(), "Amazon S3") }

// explain turns a reply other than success into an error: a final one, unless the service may recover.
func (c *Client) explain(r call, status int, code string) error {
	if !word.MatchString(code) {
		code = fmt.Sprint("HTTP ", status)
	}
	whole := domain.BucketPath{Store: c.Store, Bucket: c.Bucket}
	object := domain.BucketPath{Store: c.Store, Bucket: c.Bucket, Key: r.key}
	keys := fmt.Sprintf("%s_ACCESS_KEY_ID and %[1]s_SECRET_ACCESS_KEY", c.Kind().Vars)
	verb := "write to"
	if r.method == http.MethodGet || r.method == http.MethodHead {
		verb = "read"
	}
	switch denied := status == http.StatusForbidden || status == http.StatusUnauthorized; {
	case status >= 500 && status != http.StatusNotImplemented, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, code == "RequestTimeout":
		return errors.New(code)
	case code == "NoSuchBucket", status == http.StatusNotFound && r.key == "":
		return domain.Errorf(domain.ErrNotFound, "there is no bucket %s at %s; correct the name or %s_ENDPOINT_URL, or create the bucket", whole, c.where(), c.Kind().Vars)
	case status == http.StatusNotFound:
		return domain.Errorf(domain.ErrNotFound, "there is nothing at %s; correct the path", object)
	case code == "RequestTimeTooSkewed":
		return domain.Errorf(domain.ErrInvalid, "%s says that this machine's clock is wrong; set it", c.where())
	case slices.Contains(badKeys, code):
		return domain.Errorf(domain.ErrForbidden, "%s refuses the credentials for %s (%s); correct or renew %s", c.where(), whole, code, keys)
	case denied && c.Account.KeyID == "":
		return domain.Errorf(domain.ErrForbidden, "%s does not let the public %s %s, and no credentials were given; set %s, or pass them with --secret", c.where(), verb, whole, keys)
	case denied:
		return domain.Errorf(domain.ErrForbidden, "the credentials may not %s %s (%s); allow them that, or give others in %s", verb, whole, code, keys)
	case code == "BucketAlreadyExists", code == "BucketAlreadyOwnedByYou":
		return domain.Errorf(domain.ErrMismatch, "the name %s is taken at %s; choose another", c.Bucket, c.where())
	case status == http.StatusPreconditionFailed:
		return domain.Errorf(domain.ErrInvalid, "%s changed while it was being copied; launch again when it is complete", object)
	}
	return domain.Errorf(domain.ErrInvalid, "%s refuses to %s %s (%s); check the bucket, %s_ENDPOINT_URL and %[5]s_REGION", c.where(), verb, object, code, c.Kind().Vars)
}
