package config

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func TestALimitNamesItsPersonInEitherCase(t *testing.T) {
	limits := Limits{Limit: Limit{Jobs: new(5)}, Users: map[string]Limit{"Ada@Example.org": {GPUs: new(2.0)}}}
	require.NoError(t, limits.check())
	require.Equal(t, domain.Quota{GPUs: 2, Jobs: 5}, limits.Of(domain.User{Name: "ada@example.ORG"}))
	require.Equal(t, domain.Quota{GPUs: -1, Jobs: 5}, limits.Of(domain.User{Name: "bob@example.org"}))

	limits.Users["ada@example.org"] = Limit{}
	require.ErrorContains(t, limits.check(), "who are one person")
}
