package slurmjob

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func squeueSpan(d time.Duration) string {
	s := int(d / time.Second)
	switch {
	case s >= 86400:
		return fmt.Sprintf("%d-%02d:%02d:%02d", s/86400, s/3600%24, s/60%60, s%60)
	case s >= 3600:
		return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
	}
	return fmt.Sprintf("%d:%02d", s/60, s%60)
}

func TestParseSpan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.IntRange(0, 365*86400).Draw(t, "seconds")) * time.Second
		got, ok := parseSpan(squeueSpan(want))
		require.True(t, ok)
		require.Equal(t, want, got)
	})
	for _, text := range []string{"", "INVALID", "NOT_SET", "5"} {
		_, ok := parseSpan(text)
		require.False(t, ok, text)
	}
}

func TestAwaitWarning(t *testing.T) {
	const hour, minute, second = time.Hour, time.Minute, time.Second
	for name, c := range map[string]struct {
		limit     func(now time.Duration) time.Duration // 0 if squeue fails
		at, grace time.Duration
	}{
		"an hour":                            {func(time.Duration) time.Duration { return hour }, 59*minute - 2*second, minute},
		"a short job keeps half of its time": {func(time.Duration) time.Duration { return minute }, 28 * second, 30 * second},
		"extended":                           {func(now time.Duration) time.Duration { return hour + min(now, 1)*hour }, 119*minute - 2*second, minute},
		"squeue fails at first":              {func(now time.Duration) time.Duration { return min(now, 1) * hour }, 59*minute - 2*second, minute},
		"squeue fails at last":               {func(now time.Duration) time.Duration { return hour - min(now, 1)*hour }, 59*minute - 2*second, minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				grace, limited := awaitWarning(minute, func() (string, error) {
					limit := c.limit(time.Since(start))
					if limit == 0 {
						return "", errors.New("no controller")
					}
					return squeueSpan(limit-time.Since(start)) + " " + squeueSpan(limit) + "\n", nil
				})
				require.True(t, limited)
				require.Equal(t, c.at, time.Since(start))
				require.Equal(t, c.grace, grace)
			})
		})
	}
	for _, said := range []string{"UNLIMITED UNLIMITED\n", "INVALID INVALID\n"} {
		asked := false
		_, limited := awaitWarning(minute, func() (string, error) {
			require.False(t, asked, "asked again after %s", said)
			asked = true
			return said, nil
		})
		require.False(t, limited)
	}
}

func TestStepsInAHiddenPartitionAreWarned(t *testing.T) {
	bin := t.TempDir()
	for program, body := range map[string]string{
		"srun":    "",
		"squeue":  `case "$*" in *--all*) printf '%s\n' '7.0 aloft-agents' '7.1 train' '7.batch batch' '7.extern extern' ;; esac`,
		"scancel": `echo "$@" >"$0.args"`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	}
	t.Setenv("PATH", bin)
	t.Setenv("SLURM_JOB_ID", "7")
	signalSteps("TERM")
	args, err := os.ReadFile(filepath.Join(bin, "scancel.args"))
	require.NoError(t, err)
	require.Equal(t, "--signal=15 7.1\n", string(args))
}
