package store

import (
	"context"
	"go/ast"
	"go/constant"
	"go/parser"
	gotoken "go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/pgtest"
)

// fixedStatements returns every constant in the source that is given to a function that runs it.
func fixedStatements(t *testing.T) (statements []string) {
	positions := gotoken.NewFileSet()
	var files []*ast.File
	for _, name := range must(filepath.Glob("*.go")) {
		if !strings.HasSuffix(name, "_test.go") {
			files = append(files, must(parser.ParseFile(positions, name, nil, 0)))
		}
	}
	// Without its imports the package is full of errors, but its own constants are folded.
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	_, _ = (&types.Config{Error: func(error) {}}).Check("store", positions, files, info)
	whole := regexp.MustCompile(`^(SELECT|INSERT|UPDATE|DELETE|WITH) `)
	for _, file := range files {
		if positions.File(file.Pos()).Name() == "copy.go" { // it speaks to each database in its own way
			continue
		}
		ast.Inspect(file, func(n ast.Node) bool {
			if call, ok := n.(*ast.CallExpr); ok {
				for _, arg := range call.Args {
					if v := info.Types[arg].Value; v != nil && v.Kind() == constant.String && whole.MatchString(constant.StringVal(v)) {
						statements = append(statements, constant.StringVal(v))
					}
				}
			}
			return true
		})
	}
	require.Greater(t, len(statements), 150)
	return statements
}

func postgresOnly(t *testing.T) {
	if !onPostgres {
		t.Skip("this needs a server in " + pgtest.Variable)
	}
}

func TestEveryFixedStatementPrepares(t *testing.T) {
	postgresOnly(t)
	t.Parallel()
	conn := must(connect(t.Context(), must(parseURL(newFixture(t).place)), everySession))
	defer hangUp(conn)
	for _, statement := range fixedStatements(t) {
		described, err := conn.Prepare(t.Context(), "", statement)
		require.NoError(t, err, statement)
		for _, oid := range described.ParamOIDs {
			kind, _ := conn.TypeMap().TypeForOID(oid)
			require.Contains(t, []string{"text", "int8", "bool", "bytea", "float8"}, kind.Name, statement)
		}
	}
}

// fill gives a value, and all within it, the text or the number.
func fill(v reflect.Value, text string, number int64) {
	switch {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Now()))
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		v.SetBool(number != 0)
	case v.CanInt():
		v.SetInt(number)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), text, number)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text, number)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), text, number)
		}
	case v.Kind() == reflect.Func:
		v.Set(reflect.MakeFunc(v.Type(), func([]reflect.Value) (results []reflect.Value) {
			for out := range v.Type().Outs() {
				results = append(results, reflect.Zero(out))
			}
			return results
		}))
	}
}

// This reaches the statements that are put together from filters, with each filter on.
func TestNoMethodChokesOnOddArguments(t *testing.T) {
	s := newStage(t)
	s.run(s.launch("dev"))
	complaint := regexp.MustCompile(`SQLSTATE|SQL logic|sql: |encode|datatype|cannot be reached`)
	for method, call := range reflect.ValueOf(s.Store).Methods() {
		kind := call.Type()
		if kind.NumIn() == 0 || kind.In(0) != reflect.TypeFor[context.Context]() || method.Name == "Await" {
			continue
		}
		for text, number := range map[string]int64{"": 0, "a\x00b\xff'%_\\": 1 << 40, "É": -1} {
			args := []reflect.Value{reflect.ValueOf(s.ctx)}
			for i := 1; i < kind.NumIn(); i++ {
				args = append(args, reflect.New(kind.In(i)).Elem())
				fill(args[i], text, number)
				if q, ok := args[i].Addr().Interface().(*TaskQuery); ok {
					q.SortBy, q.Offset = "", 0
				}
			}
			run := call.Call
			if kind.IsVariadic() {
				run = call.CallSlice
			}
			for _, result := range run(args) {
				if err, ok := result.Interface().(error); ok && !strings.HasPrefix(sqlState(err), "23") { // no row has such ids
					require.NotRegexp(t, complaint, err.Error(), "%s with %q and %d", method.Name, text, number)
				}
			}
		}
	}
}

func TestTextSortsAndMatchesByItsBytes(t *testing.T) {
	s := newStage(t)
	names := []string{"B", "Z-z", "Za", "a", "a-c", "ab", "É"}
	for _, name := range names {
		s.ok(s.PutSSHKey(s.ctx, s.users[0].ID, name, nil))
		s.submit(domain.ManagedJob{Name: name})
	}
	require.Equal(t, names, must(s.SSHKeyNames(s.ctx)))
	page := must(s.Tasks(s.ctx, TaskQuery{SortBy: "name", Ascending: true, Limit: 10}))
	for i, name := range names {
		require.Equal(t, name, page.Rows[i].Job.Name)
	}
	require.Equal(t, 1, must(s.Tasks(s.ctx, TaskQuery{Name: "b", Limit: 10})).Total)

	must(s.AddPeople(s.ctx, domain.Account{User: domain.User{Name: "ÉMILE", Role: domain.RoleUser}}))
	require.Equal(t, "ÉMILE", must(s.AccountNamed(s.ctx, "Émile")).Name)
}

func TestAnyBytesCanBeStored(t *testing.T) {
	s := newStage(t)
	const odd = "a\x00b\xff\xfec"
	s.ok(s.Audit(s.ctx, domain.AuditEntry{Object: odd}))
	require.Equal(t, "a\uFFFDb\uFFFD\uFFFDc", must(s.AuditLog(s.ctx, AuditFilter{Object: odd, Limit: 1}))[0].Object)
	r := s.launch("dev")
	s.ok(s.AppendRequestLog(s.ctx, r.ID, odd))
	require.Contains(t, s.text(r.Log()), odd, "a log keeps its bytes")
}
