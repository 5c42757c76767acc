package sshpool

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

func TestRunOptionsThatAreForAdmins(t *testing.T) {
	for options, refused := range map[string]string{
		"": "",
		"--shm-size=2g  --ulimit memlock=-1:-1 -e A=b --env=C=/d --net host --init": "",

		"--init --privileged":           `"--privileged"`,
		"-v /data:/data --init":         `"-v"`,
		"--pid=host":                    `"--pid"`,
		"--shm-size --privileged":       `"--shm-size"`,
		"--env-file=/etc/environment":   `"--env-file"`,
		"-e TOKEN":                      `"-e"`, // it would take the login's own
		`-e A=\ --init`:                 `"-e"`,
		"-e NVIDIA_VISIBLE_DEVICES=all": "NVIDIA_VISIBLE_DEVICES",
		"=":                             "only admins",
	} {
		err := new(Provider).Permit(t.Context(), domain.User{}, "", &task.Task{Config: task.Config{DockerRunOptions: []string{options}}})
		if refused == "" {
			require.NoError(t, err, options)
		} else {
			require.ErrorContains(t, err, refused, options)
		}
	}
}
