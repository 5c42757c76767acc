package temporalclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/aloft-run/aloft/internal/config"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

// ErrNotSetUp means that Temporal lacks something that [Apply] makes.
var ErrNotSetUp = errors.New("run `aloftd setup`")

// Check makes sure, on a connection of its own, that Temporal takes the credentials and has the namespace
// and its search attributes. It needs no more rights than a worker. Any error but [ErrDown] is for a person to mend.
func Check(ctx context.Context, settings config.Temporal) error {
	s, err := open(settings)
	if err != nil {
		return err
	}
	defer s.conn.Close()
	return s.check(ctx)
}

// session is a short talk with Temporal about Aloft's namespace.
type session struct {
	settings config.Temporal
	spec     temporalconfig.NamespaceSpec
	conn     *grpc.ClientConn
	service  workflowservice.WorkflowServiceClient
}

func open(settings config.Temporal) (*session, error) {
	spec, err := temporalconfig.LoadNamespace()
	if err != nil {
		return nil, err
	}
	spec.Name = Namespace(settings)
	bounded := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		return call(ctx, method, req, reply, conn, opts...)
	}
	conn, err := Connect(settings, grpc.WithChainUnaryInterceptor(bounded))
	return &session{settings, spec, conn, workflowservice.NewWorkflowServiceClient(conn)}, err
}

func (s *session) describe(ctx context.Context) (*workflowservice.DescribeNamespaceResponse, error) {
	found, err := s.service.DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: s.spec.Name})
	return found, s.explain(ctx, err)
}

func (s *session) check(ctx context.Context) error {
	if _, err := s.describe(ctx); err != nil {
		return err
	}
	missing, err := s.missingKeywords(ctx)
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("the namespace %q of Temporal lacks the search attributes %s; %w", s.spec.Name, strings.Join(missing, ", "), ErrNotSetUp)
	}
	return err
}

// missingKeywords searches by each attribute, since listing them takes an operator's rights.
func (s *session) missingKeywords(ctx context.Context) (missing []string, err error) {
	for _, name := range s.spec.Keywords {
		_, err := s.service.CountWorkflowExecutions(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: s.spec.Name, Query: name + " = '-'"})
		if status.Code(err) == codes.InvalidArgument {
			missing = append(missing, name)
		} else if err != nil {
			return nil, s.explain(ctx, err)
		}
	}
	return missing, nil
}

func refused(err error) bool {
	return status.Code(err) == codes.PermissionDenied || status.Code(err) == codes.Unauthenticated
}

// explain turns a call's error into one that names the setting at fault, or into [ErrDown].
func (s *session) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	address, said := s.settings.Address, status.Convert(err).Message()
	switch status.Code(err) {
	case codes.NotFound:
		return fmt.Errorf("the Temporal at %s has no namespace %q (temporal.namespace); %w", address, s.spec.Name, ErrNotSetUp)
	case codes.PermissionDenied, codes.Unauthenticated:
		advice := "set temporal.api_key_file, or temporal.cert_file and temporal.key_file"
		if s.settings.APIKeyFile != "" {
			advice = "check temporal.api_key_file and temporal.namespace"
		} else if s.settings.CertFile != "" {
			advice = "check temporal.cert_file and temporal.namespace"
		}
		return fmt.Errorf("the Temporal at %s refuses us the namespace %q (%s); %s", address, s.spec.Name, said, advice)
	case codes.InvalidArgument, codes.FailedPrecondition:
		return fmt.Errorf("the Temporal at %s cannot use the namespace %q (%s); check temporal.namespace", address, s.spec.Name, said)
	case codes.Unimplemented:
		return fmt.Errorf("what answers at %s is not Temporal's frontend (%s); check temporal.address", address, said)
	case codes.Unavailable:
		if fault := diagnose(ctx, s.settings); fault != nil {
			return fault
		}
		if strings.Contains(said, "HTTP/1.1 header") {
			return fmt.Errorf("a web server answers at %s; set temporal.address to Temporal's gRPC port, usually 7233", address)
		}
	default:
	}
	return fmt.Errorf("%w at %s: %s", ErrDown, address, said)
}

// diagnose returns what is wrong with the settings of TLS, if a handshake shows anything.
// gRPC reports all such faults as it does an outage.
func diagnose(ctx context.Context, s config.Temporal) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	ours, err := readTLS(s)
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(s.Address)
	ours.ServerName, ours.NextProtos = cmp.Or(s.ServerName, host), []string{"h2"}
	conn, err := (&tls.Dialer{Config: ours}).DialContext(ctx, "tcp", s.Address)
	shookHands := err == nil
	if shookHands {
		defer conn.Close()
		// In TLS 1.3 the verdict on our certificate comes after the handshake.
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		_, err = conn.Read(make([]byte, 1))
	}
	untrusted, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isPlain := errors.AsType[tls.RecordHeaderError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	isAlert := alert != nil && alert.Op == "remote error"
	switch {
	case !usesTLS(s) && (shookHands || isUntrusted || isAlert):
		return fmt.Errorf("the Temporal at %s wants TLS; set temporal.tls to true", s.Address)
	case !usesTLS(s):
		return nil
	case isPlain:
		return fmt.Errorf("the Temporal at %s does not speak TLS; check temporal.address, or remove temporal.tls and the settings that imply it", s.Address)
	case isUntrusted:
		return fmt.Errorf("cannot trust the Temporal at %s (%w); check temporal.ca_file and temporal.server_name", s.Address, untrusted.Err)
	case isAlert && !strings.Contains(alert.Err.Error(), "internal error"):
		return fmt.Errorf("the Temporal at %s refuses the connection (%w); check temporal.cert_file and temporal.key_file", s.Address, alert.Err)
	}
	return nil
}
