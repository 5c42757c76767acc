package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rbac"
)

// RBAC holds the settings of roles, in SkyPilot's layout.
type RBAC struct {
	// DefaultRole is that of new people. Empty is user.
	DefaultRole domain.Role               `yaml:"default_role"`
	Roles       map[domain.Role]RoleRules `yaml:"roles"`
}

// RoleRules is what is taken away from one role.
type RoleRules struct {
	Permissions struct {
		Blocklist []struct {
			Path        string `yaml:"path"`
			Method      string `yaml:"method"`
			Description string `yaml:"description"`
		} `yaml:"blocklist"`
	} `yaml:"permissions"`
}

// Rules lists the path rules of all roles.
func (r RBAC) Rules() (rules []rbac.Rule) {
	for _, role := range slices.Sorted(maps.Keys(r.Roles)) {
		for _, rule := range r.Roles[role].Permissions.Blocklist {
			rules = append(rules, rbac.Rule{Role: role, Method: rule.Method, Path: rule.Path, Description: rule.Description})
		}
	}
	return rules
}

func (r RBAC) check() error {
	if role := r.DefaultRole; role != "" && role != domain.RoleUser && role != domain.RoleViewer {
		return fmt.Errorf("rbac.default_role is %q; write user or viewer, and make admins with `aloft users update`", role)
	}
	if _, err := rbac.Compile(r.Rules()...); err != nil {
		return fmt.Errorf("rbac.roles: %w", err)
	}
	return nil
}
