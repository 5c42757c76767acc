package kube

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/durable"
)

// traceDir, in the server's home, has a file for each allocation that may have objects, which says where.
// So a launch that never reached its context is undone without reaching it.
const traceDir = "kubernetes"

func (s *site) trace(a domain.Allocation, at place) error {
	text, err := json.Marshal(at)
	if err == nil {
		err = os.MkdirAll(s.options.Home.Path(traceDir), 0o700)
	}
	if err != nil {
		return err
	}
	return durable.WriteFile(s.options.Home.Path(traceDir, a.ID), text)
}

// traced returns where an allocation's objects are, and whether it may have any.
func (s *site) traced(a domain.Allocation) (at place, found bool, err error) {
	if a.Handle != "" {
		return s.placeOf(a), true, nil
	}
	text, err := os.ReadFile(s.options.Home.Path(traceDir, a.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return place{Context: s.name}, false, nil
	} else if err == nil {
		err = json.Unmarshal(text, &at)
	}
	return at, err == nil, err
}

func (s *site) untrace(a domain.Allocation) error {
	if err := os.Remove(s.options.Home.Path(traceDir, a.ID)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
