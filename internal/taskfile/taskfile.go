// Package taskfile reads SkyPilot task files into the values of package task.
package taskfile

import "github.com/aloft-run/aloft/internal/task"

// Parse reads a task file's bytes and applies the overrides. It touches no file. Its error is an [*Error].
func Parse(filename string, data []byte, _ task.Overrides) (*task.File, error) {
	if _, err := decodeText(filename, data); err != nil {
		return nil, err
	}
	return nil, oneProblem(filename, 0, "this build cannot read task files")
}
