package taskfile

import "github.com/aloft-run/aloft/internal/domain"

// CheckName refuses a job's name that a task file could not give it.
func CheckName(name string) error {
	if len(name) > maxNameLength || !namePattern.MatchString(name) {
		return domain.Errorf(domain.ErrInvalid, "%.80q is not a valid name; use at most %d ASCII letters and digits, joined by one or two of . _ -", name, maxNameLength)
	}
	return nil
}
