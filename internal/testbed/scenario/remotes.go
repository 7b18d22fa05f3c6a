package scenario

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// PushTo commits files to another git repository, as Stage does to the main one, and settles.
// Its commits are named by their number, from 1.
func (s *Scenario) PushTo(url string, pairs ...string) {
	s.t.Helper()
	tree := files.Memory{}
	if earlier := s.remotes[url]; earlier != nil {
		tree = maps.Clone(earlier[len(earlier)-1])
	}
	edit(tree, pairs)
	s.remotes[url] = append(s.remotes[url], tree)
	s.Poll()
}

// Poll reads the head again, if there is one, and settles.
func (s *Scenario) Poll() {
	s.t.Helper()
	if s.World.Head != nil {
		clear(s.World.Revisions)
		s.World.Head = s.read(work.Revision{Name: s.World.Head.ID})
		s.Settle()
	}
}

func edit(tree files.Memory, pairs []string) {
	for pair := range slices.Chunk(pairs, 2) {
		if tree[pair[0]] = pair[1]; pair[1] == "" {
			delete(tree, pair[0])
		}
	}
}

func (s *Scenario) fetchFor(revision work.Revision) artifact.Fetch {
	return func(remote api.Remote) artifact.Outcome {
		if err := s.Outages[remote.URL]; err != nil {
			return artifact.Outcome{Err: err}
		}
		found := artifact.Refuse(remote)
		for i, tree := range s.remotes[remote.URL] {
			pin := api.Pin{Remote: remote, Name: path.Base(remote.URL), Version: fmt.Sprint(i + 1), Digest: object.Digest(fmt.Append(nil, remote.URL, i)), Author: "Developer"}
			if found = (artifact.Outcome{Artifact: &artifact.Artifact{Pin: pin, Files: tree}}); slices.ContainsFunc(revision.Pins(), pin.Same) {
				break
			}
		}
		return found
	}
}
