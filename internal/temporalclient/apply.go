package temporalclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/shell"
)

// Apply gives Temporal the namespace of temporal-config/, and says what it did. It adds what is
// missing and takes nothing away, so it can be run again, or on a namespace that others use too.
// It waits for a Temporal that is down, and for the changes to take effect, until the context ends.
func Apply(ctx context.Context, settings config.Temporal, out io.Writer) error {
	s, err := open(settings)
	if err != nil {
		return err
	}
	defer s.conn.Close()
	waiting := false
	return retry(ctx, ErrDown, func() error {
		err := s.apply(ctx, out)
		if errors.Is(err, ErrDown) && !waiting {
			waiting = true
			fmt.Fprintf(out, "Temporal: waiting for %s to answer\n", settings.Address)
		}
		return err
	})
}

func (s *session) apply(ctx context.Context, out io.Writer) error {
	found, err := s.describe(ctx)
	if errors.Is(err, ErrNotSetUp) {
		err = s.register(ctx, out)
	} else if err == nil {
		err = s.retain(ctx, found.GetConfig(), out)
	}
	if err != nil {
		return err
	}
	// Temporal's services learn of a change when they next refresh their caches.
	if err := retry(ctx, ErrNotSetUp, func() error { return s.addKeywords(ctx, out) }); err != nil {
		return err
	}
	return retry(ctx, ErrNotSetUp, func() error { return s.check(ctx) })
}

// mayNot reports whether a call failed because this is for Temporal's operator to do.
func mayNot(err error) bool { return refused(err) || status.Code(err) == codes.Unimplemented }

func (s *session) register(ctx context.Context, out io.Writer) error {
	_, err := s.service.RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: s.spec.Name, Description: "Aloft's clusters and jobs", WorkflowExecutionRetentionPeriod: durationpb.New(s.spec.Retention),
	})
	switch {
	case mayNot(err):
		return s.askOperator("create the namespace", s.command("namespace create", s.retention()), s.keywordsCommand(s.spec.Keywords))
	case status.Code(err) == codes.AlreadyExists: // another setup was quicker
		return nil
	case err == nil:
		fmt.Fprintf(out, "Temporal: created the namespace %s, which keeps histories for %s\n", s.spec.Name, s.hours())
	}
	return s.explain(ctx, err)
}

// retain lengthens the retention if need be. To shorten it would delete histories that someone chose to keep.
func (s *session) retain(ctx context.Context, has *namespace.NamespaceConfig, out io.Writer) error {
	kept := has.GetWorkflowExecutionRetentionTtl().AsDuration()
	if kept >= s.spec.Retention {
		fmt.Fprintf(out, "Temporal: the namespace %s is there, and keeps histories for %.0fh\n", s.spec.Name, kept.Hours())
		return nil
	}
	_, err := s.service.UpdateNamespace(ctx, &workflowservice.UpdateNamespaceRequest{
		Namespace: s.spec.Name, Config: &namespace.NamespaceConfig{WorkflowExecutionRetentionTtl: durationpb.New(s.spec.Retention)},
	})
	if mayNot(err) {
		fmt.Fprintf(out, "Temporal: the namespace %s keeps histories for only %.0fh, which works, and we may not change that. Its operator can run:\n  %s\n",
			s.spec.Name, kept.Hours(), s.command("namespace update", s.retention()))
		return nil
	} else if err == nil {
		fmt.Fprintf(out, "Temporal: the namespace %s now keeps histories for %s\n", s.spec.Name, s.hours())
	}
	return s.explain(ctx, err)
}

func (s *session) addKeywords(ctx context.Context, out io.Writer) error {
	operator := operatorservice.NewOperatorServiceClient(s.conn)
	listed, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: s.spec.Name})
	var missing []string
	if mayNot(err) {
		missing, err = s.missingKeywords(ctx)
	} else if err = s.explain(ctx, err); err == nil {
		missing, err = s.unlisted(listed.GetCustomAttributes())
	}
	if err != nil {
		return err
	}
	if len(missing) == 0 {
		fmt.Fprintln(out, "Temporal: the search attributes are there")
		return nil
	}
	add := &operatorservice.AddSearchAttributesRequest{Namespace: s.spec.Name, SearchAttributes: map[string]enums.IndexedValueType{}}
	for _, name := range missing {
		add.SearchAttributes[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
	}
	switch _, err = operator.AddSearchAttributes(ctx, add); {
	case mayNot(err):
		return s.askOperator("add search attributes to", s.keywordsCommand(missing))
	case status.Code(err) == codes.AlreadyExists:
		return nil
	case err == nil:
		fmt.Fprintln(out, "Temporal: added the search attributes", strings.Join(missing, ", "))
	}
	return s.explain(ctx, err)
}

func (s *session) unlisted(types map[string]enums.IndexedValueType) (missing []string, err error) {
	for _, name := range s.spec.Keywords {
		if kind, ok := types[name]; !ok {
			missing = append(missing, name)
		} else if kind != enums.INDEXED_VALUE_TYPE_KEYWORD {
			return nil, fmt.Errorf("the search attribute %s of Temporal's namespace %q is of type %s, and must be a Keyword; remove it, or choose another temporal.namespace",
				name, s.spec.Name, kind)
		}
	}
	return missing, nil
}

func (s *session) askOperator(deed string, commands ...string) error {
	return fmt.Errorf("the Temporal at %s does not let us %s %q; have its operator do as these commands do, and run `aloftd setup` again:\n  %s",
		s.settings.Address, deed, s.spec.Name, strings.Join(commands, "\n  "))
}

func (s *session) command(verb, flags string) string {
	return "temporal operator " + verb + " --namespace " + shell.Quote(s.spec.Name) + flags
}

func (s *session) keywordsCommand(names []string) string {
	var flags strings.Builder
	for _, name := range names {
		flags.WriteString(" --name " + name + " --type Keyword")
	}
	return s.command("search-attribute create", flags.String())
}

func (s *session) hours() string     { return fmt.Sprintf("%.0fh", s.spec.Retention.Hours()) }
func (s *session) retention() string { return " --retention " + s.hours() }
