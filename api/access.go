package api

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// owned is an object, as far as it matters to who may touch it.
type owned struct {
	what      string // such as "cluster dev"
	owner     domain.User
	workspace string
}

func ownedCluster(c domain.Cluster) owned { return owned{"cluster " + c.Name, c.Owner, c.Workspace} }

// authorize is the one place that decides whether a user may touch an object.
func (s *server) authorize(ctx context.Context, user domain.User, o owned) error {
	noteObject(ctx, "%s", o.what)
	shut, err := s.Store.HiddenFrom(ctx, user)
	switch {
	case err != nil:
		return err
	case slices.Contains(shut, o.workspace) && user.ID == o.owner.ID:
		return domain.Errorf(domain.ErrForbidden, "%s is in workspace %s, which you may no longer enter; ask an admin", o.what, o.workspace)
	case slices.Contains(shut, o.workspace): // neither it nor the owner is named
		return domain.Errorf(domain.ErrForbidden, "%s is someone else's, in a workspace that you may not enter", o.what)
	case user.ID == o.owner.ID:
		return nil
	case user.Role != domain.RoleAdmin:
		return domain.Errorf(domain.ErrForbidden, "%s belongs to %s; ask them or an admin", o.what, o.owner.Name)
	}
	noteDetail(ctx, "it belongs to %s", o.owner.Name)
	return nil
}

// authorizeUse is for running something on a cluster. That goes through its owner's login, so not even an admin may.
func (s *server) authorizeUse(ctx context.Context, user domain.User, c domain.Cluster) error {
	switch err := s.authorize(ctx, user, ownedCluster(c)); {
	case err != nil:
		return err
	case user.ID != c.Owner.ID:
		return domain.Errorf(domain.ErrForbidden, "cluster %s belongs to %s, and only they may run anything on it", c.Name, c.Owner.Name)
	case user.Role != domain.RoleAdmin && c.Placement != nil && (c.EverUp || c.Allocation != nil): // they may have lost the right to that place, or to such nodes
		return s.permitStill(ctx, user, "cluster "+c.Name, c.TaskID, *c.Placement)
	}
	return nil
}

// permitStill fails if a user would no longer be given the nodes that something of theirs got for a task.
func (s *server) permitStill(ctx context.Context, user domain.User, what, taskID string, p domain.Placement) error {
	spec, err := s.Store.Task(ctx, taskID)
	if err != nil {
		return err
	}
	if err = s.Fleet.Permit(ctx, user, p, &spec.Task); domain.KindOf(err) == domain.ErrForbidden {
		return domain.Errorf(domain.ErrForbidden, "you may no longer run anything on %s, only read its logs and take it down: %s", what, hidden(err.Error(), spec))
	}
	return err
}

// listedOwner returns whose rows a listing shows of the workspaces that the user may enter; "" is everyone's.
func listedOwner(user domain.User, allUsers bool) string {
	if allUsers {
		return ""
	}
	return user.ID
}

// mayRead reports whether a user may see more of an owner's object than its row in a listing.
func mayRead(user domain.User, ownerID string) bool {
	return user.ID == ownerID || user.Role == domain.RoleAdmin
}

// visibleOwner returns whose objects a user may read in full, or act on; "" is everyone's.
func visibleOwner(user domain.User, allUsers bool) string {
	if allUsers && user.Role == domain.RoleAdmin {
		return ""
	}
	return user.ID
}

// cluster returns the cluster that a read is about, if the user may see it.
func (s *server) cluster(ctx context.Context, user domain.User, ref rest.ClusterRef) (c domain.Cluster, err error) {
	if ref.ClusterHash != "" {
		c, err = s.Store.Cluster(ctx, ref.ClusterHash)
	} else if err = domain.CheckClusterName(ref.ClusterName); err == nil {
		c, err = s.Store.LastCluster(ctx, ref.ClusterName)
	}
	if err != nil {
		return c, err
	}
	return c, s.authorize(ctx, user, ownedCluster(c))
}
