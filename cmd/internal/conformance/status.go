package conformance

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const statusBranch = "fleetwave/status"

func (d *fleetwaveDriver) remote(args ...string) (string, error) {
	return d.repository.Git(append([]string{"--git-dir", d.repository.URL}, args...)...)
}

// tip reads the branch's file, which is far cheaper than asking git twenty times a second.
func (d *fleetwaveDriver) tip() string {
	id, _ := os.ReadFile(filepath.Join(d.repository.URL, "refs", "heads", statusBranch))
	return strings.TrimSpace(string(id))
}

// recorded is what we read of fleet.yaml and of the placement's status.yaml.
type recorded struct {
	tip    string
	Source struct {
		Revision string
		Problems []problem
	}
	Status struct {
		Phase, Message        string
		ObservedResourceIndex string
		PlacementStatuses     []struct{ Message string }
	}
}

type problem struct {
	Message string
	Warning bool
}

func (d *fleetwaveDriver) read(tip string) recorded {
	r := recorded{tip: tip}
	for _, name := range []string{"fleet.yaml", "placements/" + releaseName + "/status.yaml"} {
		// A file that is not there leaves its fields empty.
		content, _ := d.remote("show", tip+":"+name)
		if err := yaml.Unmarshal([]byte(content), &r); err != nil {
			r.Status.Phase, r.Status.Message = "unreadable", err.Error()
		}
	}
	r.Source.Problems = slices.DeleteFunc(r.Source.Problems, func(p problem) bool { return p.Warning })
	return r
}

// shows reports whether a step is over, given the snapshot that was installed.
func (r recorded) shows(step Step, installed string) bool {
	current := r.Status.Phase == "Current"
	switch step {
	case Rollback:
		return current && r.Status.ObservedResourceIndex == installed
	case Removal:
		return r.Status.Phase == "" && len(r.Source.Problems) == 0
	}
	return current
}

func (r recorded) hasGivenUp() bool {
	return r.Status.Phase == "Failed" || r.Status.Phase == "Invalid" || r.Status.Phase == "" && len(r.Source.Problems) > 0
}

func (r recorded) String() string {
	messages := []string{r.Status.Message}
	for _, p := range r.Source.Problems {
		messages = append(messages, p.Message)
	}
	for _, binding := range r.Status.PlacementStatuses {
		messages = append(messages, binding.Message)
	}
	account := "the placement is " + cmp.Or(r.Status.Phase, "not on record")
	for _, message := range messages {
		if !strings.Contains(account, message) {
			account += ": " + message
		}
	}
	return account
}
