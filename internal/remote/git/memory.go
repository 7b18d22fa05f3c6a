package git

import (
	"context"
	"fmt"
	"maps"

	"github.com/go-git/go-git/v5/storage/memory"
)

// Memory is a Host with no server, for the simulation. Like a server, it takes any commit from whoever names the present tip.
// It is not safe for concurrent use.
type Memory struct {
	refs  Refs
	store *memory.Storage
}

// NewMemory returns an empty repository.
func NewMemory() *Memory { return &Memory{Refs{}, memory.NewStorage()} }

func (*Memory) String() string { return "memory" }

// List implements Host.
func (m *Memory) List(context.Context) (Refs, error) { return maps.Clone(m.refs), nil }

// Tip implements Host.
func (m *Memory) Tip(_ context.Context, branch string) (*Commit, error) {
	if m.refs.Branch(branch) == "" {
		return nil, nil
	}
	return openCommit(m.store, m.refs.Branch(branch))
}

// Recent implements Host.
func (m *Memory) Recent(ctx context.Context, branch string, _ int) (*Commit, error) {
	return m.Tip(ctx, branch)
}

// Push implements Host.
func (m *Memory) Push(_ context.Context, branch, expected string, draft *Draft) error {
	if m.refs.Branch(branch) != expected {
		return fmt.Errorf("pushing %s: %w", branch, ErrMoved)
	}
	for added := range draft.Objects {
		if _, err := m.store.SetEncodedObject(added.encoded()); err != nil {
			return err
		}
	}
	m.refs[refOf(branch)] = draft.ID
	return nil
}
