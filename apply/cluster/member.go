package cluster

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/work"
)

// member is one cluster.
type member struct {
	fleet  *Fleet
	name   string
	client *client

	mu      sync.Mutex // guards slots, watches, locks, and each slot's own guarded fields
	slots   map[string]*slot
	watches map[scope]*watch
	locks   map[object.Key]chan struct{}
}

// slot is one placement on one cluster. At most one pass runs on it at a time.
type slot struct {
	placement string

	// Guarded by the member's mutex.
	assignment     *work.Assignment
	running, dirty bool
	// neighbourly slots depend on objects or assignments of other placements, so any change wakes them.
	neighbourly bool
	using       map[scope]bool
	timer       *time.Timer

	// Only the running pass touches these.
	memory memory
	last   *work.Report
	// answered is the assignment that last was about.
	answered *work.Assignment
}

func newMember(f *Fleet, name, identity string) *member {
	return &member{
		fleet: f, name: name, slots: map[string]*slot{}, watches: map[scope]*watch{}, locks: map[object.Key]chan struct{}{},
		client: newClient(func() (*rest.Config, error) { return f.options.Connect(name) }, identity),
	}
}

func (m *member) assign(changes map[string]*work.Assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for placement, assignment := range changes {
		if m.slots[placement] == nil {
			m.slots[placement] = &slot{placement: placement}
		}
		m.slots[placement].assignment = assignment
	}
	m.wakeLocked(func(s *slot) bool { _, changed := changes[s.placement]; return changed || s.neighbourly })
}

func (m *member) wakeLocked(concerned func(*slot) bool) {
	for _, s := range m.slots {
		if !concerned(s) {
			continue
		}
		if s.dirty = true; !s.running {
			s.running = true
			m.fleet.spawn(func() { m.work(s) })
		}
	}
}

// work runs passes until nothing has changed during one.
func (m *member) work(s *slot) {
	for {
		m.fleet.options.Pause("pass", s.placement, m.name)
		m.mu.Lock()
		assignment := s.assignment
		if s.timer != nil && s.dirty {
			s.timer.Stop()
		}
		if assignment == nil {
			delete(m.slots, s.placement)
		}
		if !s.dirty || assignment == nil || m.fleet.ctx.Err() != nil {
			s.running = false
			m.stopUnusedWatchesLocked()
			m.mu.Unlock()
			return
		}
		s.dirty = false
		m.mu.Unlock()
		if !assignment.Paused {
			m.pass(s, assignment)
		}
	}
}

func (m *member) pass(s *slot, assignment *work.Assignment) {
	p := newPass(m, s, assignment)
	report := p.run(as(m.fleet.ctx, assignment.User))
	m.mu.Lock()
	overtaken := s.assignment != assignment
	s.using = p.scopes
	if s.neighbourly = p.neighbourly; !p.again.IsZero() {
		s.timer = time.AfterFunc(time.Until(p.again), func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.wakeLocked(func(other *slot) bool { return other == s })
		})
	}
	m.mu.Unlock()
	if !overtaken && m.fleet.ctx.Err() == nil && (s.answered != assignment || !reflect.DeepEqual(s.last, &report)) {
		s.last, s.answered = &report, assignment
		m.fleet.options.Report(s.placement, m.name, report)
	}
}

// watch returns the watch on a scope, starting it if need be, and keeps it for the slot.
func (m *member) watch(s *slot, sc scope) *watch {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.using == nil {
		s.using = map[scope]bool{}
	}
	if s.using[sc] = true; m.watches[sc] != nil {
		return m.watches[sc]
	}
	ctx, stop := context.WithCancel(as(m.fleet.ctx, sc.user))
	w := &watch{
		scope: sc, client: m.client, stop: stop, listed: make(chan struct{}), expired: map[types.NamespacedName]*live{},
		objects: map[types.NamespacedName]*live{}, offset: offsetOf(m.name, sc),
		filter: listOptions{labels: object.InstallationLabel + "=" + m.fleet.options.Installation},
	}
	if sc.only.Name != "" {
		w.filter = listOptions{fields: fields.OneTermEqualSelector("metadata.name", sc.only.Name).String()}
	}
	w.changed = func(placements ...string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.wakeLocked(func(s *slot) bool {
			return s.using[sc] && (len(placements) == 0 || sc.only.Name != "" || s.neighbourly || slices.Contains(placements, s.placement))
		})
	}
	m.watches[sc] = w
	m.fleet.spawn(func() { w.run(ctx) })
	return w
}

// discard ends a watch whose kind has gone, so that one which comes back gets a fresh start.
func (m *member) discard(w *watch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watches[w.scope] == w {
		delete(m.watches, w.scope)
	}
	w.stop()
	m.client.forget(w.GroupVersion())
}

func (m *member) stopUnusedWatchesLocked() {
	for sc, w := range m.watches {
		used := false
		for _, s := range m.slots {
			if used = s.using[sc]; used {
				break
			}
		}
		if !used {
			w.stop()
			delete(m.watches, sc)
		}
	}
}

// lock keeps two placements from acting on one object at once.
func (m *member) lock(key object.Key) (unlock func()) {
	for {
		m.mu.Lock()
		held, busy := m.locks[key]
		if !busy {
			released := make(chan struct{})
			m.locks[key] = released
			m.mu.Unlock()
			return func() {
				m.mu.Lock()
				delete(m.locks, key)
				m.mu.Unlock()
				close(released)
			}
		}
		m.mu.Unlock()
		<-held
	}
}

// others returns the assignments of all other placements. The caller is woken when any of them changes.
func (m *member) others(s *slot) map[string]*work.Assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.neighbourly = true
	assignments := map[string]*work.Assignment{}
	for placement, other := range m.slots {
		if other != s && other.assignment != nil {
			assignments[placement] = other.assignment
		}
	}
	return assignments
}

// current reports whether an assignment still stands. It is asked before every write.
func (m *member) current(s *slot, assignment *work.Assignment) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return s.assignment == assignment
}
