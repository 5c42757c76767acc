package slurm

import "context"

// Enter implements [infra.Gate].
func (s *site) Enter(ctx context.Context) error {
	_, err := s.connect(ctx)
	return err
}
