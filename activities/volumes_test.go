package activities

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/store/storetest"
)

// failingKeeper places any volume, and answers its creation with err.
type failingKeeper struct {
	infra.Provider
	infra.VolumeKeeper
	err error
}

func (*failingKeeper) Traits() infra.Traits { return infra.Traits{Kind: "fake"} }

func (*failingKeeper) PlaceVolume(_ context.Context, v domain.Volume) (domain.Volume, error) {
	return v, nil
}

func (k *failingKeeper) CreateVolume(context.Context, domain.Volume) error { return k.err }

func TestAVolumeThatItsSiteMayHaveIsNotForgotten(t *testing.T) {
	ctx, keeper := t.Context(), new(failingKeeper)
	a := &Activities{Fleet: infra.NewFleet(nil, keeper), Store: storetest.Open(t)}
	user, err := a.Store.SetLocalToken(ctx, "ada", "token")
	require.NoError(t, err)
	w := &work{Request: domain.Request{Owner: user, Workspace: domain.DefaultWorkspace, Params: domain.Params{Volume: &domain.Volume{Name: "data", Kind: "fake"}}}}
	keptAfter := func(answer error) bool {
		keeper.err = answer
		require.ErrorContains(t, a.applyVolume(ctx, w), answer.Error())
		_, err := a.Store.Volume(ctx, "data")
		return err == nil
	}

	refusal := domain.Errorf(domain.ErrForbidden, "the credential has expired")
	require.False(t, keptAfter(refusal))
	require.True(t, keptAfter(errors.New("no answer")))
	require.True(t, keptAfter(refusal), "the try that got no answer may have made it")
}
