package blobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	defaultRegion  = "us-east-1"
	connectTimeout = 3 * time.Second
	// stallTimeout is how long a connection may move no byte. A whole call has no limit, since a blob has any size.
	stallTimeout = 10 * time.Second
	// longestBackoff is short, since callers try again by themselves.
	longestBackoff  = 200 * time.Millisecond
	idleConnections = 32

	credentialsAdvice = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or blobs.instance_role"
)

var bucketURL = regexp.MustCompile(`^s3://([A-Za-z0-9][A-Za-z0-9._-]{1,254})(?:/([^?#]*))?$`)

func openBucket(ctx context.Context, settings config.Blobs) (*bucket, error) {
	parts := bucketURL.FindStringSubmatch(settings.URL)
	if parts == nil {
		return nil, badURL(settings.URL)
	}
	b := &bucket{name: parts[1]}
	if prefix := strings.TrimSuffix(parts[2], "/"); prefix != "" {
		if b.prefix = prefix + "/"; checkKey(prefix) != nil {
			return nil, badURL(settings.URL)
		}
	}
	if u, err := url.Parse(settings.Endpoint); settings.Endpoint != "" &&
		(err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "") {
		return nil, fmt.Errorf("blobs.endpoint is %q; write https://HOST or http://HOST:PORT", withoutPassword(settings.Endpoint))
	}
	account, err := loadAccount(ctx, settings)
	if err != nil {
		return nil, err
	}
	b.client = s3.NewFromConfig(account, func(o *s3.Options) {
		if settings.Endpoint != "" {
			o.BaseEndpoint = &settings.Endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil // few but Amazon have a host name for each bucket
		// Many other servers refuse the checksums that the library would add.
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
	})
	return b, b.try(ctx)
}

// loadAccount finds the credentials and the region as Amazon's own tools do, but asks the machine's metadata service only if told to.
func loadAccount(ctx context.Context, settings config.Blobs) (aws.Config, error) {
	account, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(settings.Region), awsconfig.WithDefaultRegion(defaultRegion),
		awsconfig.WithDefaultsMode(aws.DefaultsModeLegacy), // the mode "auto" asks that service too
		awsconfig.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) {
			if !settings.InstanceRole {
				o.Client = imds.New(imds.Options{ClientEnableState: imds.ClientDisabled})
			}
		}),
		awsconfig.WithLogger(logging.Nop{}),
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(bound)),
		awsconfig.WithRetryer(func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxBackoff, o.RateLimiter = longestBackoff, ratelimit.None })
		}))
	if err != nil {
		return account, fmt.Errorf("blobs.url names a bucket, and the AWS_ variables or the files in ~/.aws are unsound: %w", err)
	}
	if _, err := account.Credentials.Retrieve(ctx); err != nil {
		cause := ""
		if settings.InstanceRole || !strings.Contains(err.Error(), "IMDS") { // else all that it says is that we did not ask
			cause = " (" + err.Error() + ")"
		}
		return account, fmt.Errorf("blobs.url names a bucket, and there are no credentials for it%s; %s", cause, credentialsAdvice)
	}
	return account, nil
}

// bound makes every wait of a transport end.
func bound(t *http.Transport) {
	t.MaxIdleConnsPerHost, t.IdleConnTimeout = idleConnections, stallTimeout/2
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true) // a connection that calls share would hide the stall of one
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return waits.ImpatientConn{Conn: conn, Limit: stallTimeout}, nil
	}
}

// try makes each kind of call once. The listing is first, since some servers make a bucket that is written to.
func (b *bucket) try(ctx context.Context) error {
	_, err := b.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + markerFolder + "/"), MaxKeys: new(int32(1))})
	if err != nil {
		return b.blame("list", err)
	}
	object := new(b.prefix + ".probe-" + rand.Text())
	if _, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: object, Body: strings.NewReader("probe")}); err != nil {
		return b.blame("write to", err)
	}
	reply, readErr := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: object})
	if readErr == nil {
		_ = reply.Body.Close()
	}
	_, err = b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: object})
	return cmp.Or(b.blame("read from", readErr), b.blame("delete from", err))
}

// blame names the setting behind a failure at the start.
func (b *bucket) blame(verb string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	options := b.client.Options()
	where, cause := cmp.Or(aws.ToString(options.BaseEndpoint), "Amazon S3"), causeOf(err)
	switch code, status := codeOf(err), statusOf(err); {
	case code == "NoSuchBucket":
		return fmt.Errorf("blobs.url names the bucket %s, which %s does not have; create it, or correct the name", b.name, where)
	case code == "AuthorizationHeaderMalformed" || status == http.StatusMovedPermanently:
		return fmt.Errorf("blobs.region is %s, which is not that of %s (%s); give the bucket's", options.Region, b, cause)
	case code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch" || code == "ExpiredToken" || code == "InvalidToken":
		return fmt.Errorf("blobs.url is %s, and %s refuses the credentials (%s); %s", b, where, cause, credentialsAdvice)
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		return fmt.Errorf("blobs.url is %s, and the credentials may not %s it (%s); allow them that, or %s", b, verb, cause, credentialsAdvice)
	}
	return fmt.Errorf("%w: cannot %s %s at %s (%s); check blobs.endpoint and blobs.region, and that the service is up", ErrUnreachable, verb, b, where, cause)
}
