package cluster

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// member is one cluster.
type member struct {
	fleet  *Fleet
	name   string
	client *client
	// passes and deferred belong to the fleet's queue.
	passes   int
	deferred jobs

	mu      sync.Mutex // guards the rest, and each slot's own guarded fields
	slots   map[string]*slot
	watches map[scope]*watch
	// kinds gives the resource that each kind was last watched as.
	kinds map[schema.GroupVersionKind]resource
	locks map[object.Key]chan struct{}
	// neighbourly slots depend on objects or assignments of other placements, so any change wakes them.
	neighbourly map[*slot]bool
}

// slot is one placement on one cluster. At most one pass runs on it at a time.
type slot struct {
	placement string

	// Guarded by the member's mutex. A slot is active from when it is queued until its work is done.
	assignment    *work.Assignment
	active, dirty bool
	using         []*watch
	timer         *time.Timer

	// Only the running pass touches these.
	memory memory
	last   *work.Report
	// answered is the assignment that last was about.
	answered *work.Assignment
}

func newMember(f *Fleet, name, identity string) *member {
	return &member{
		fleet: f, name: name, slots: map[string]*slot{}, watches: map[scope]*watch{}, locks: map[object.Key]chan struct{}{}, neighbourly: map[*slot]bool{},
		kinds: map[schema.GroupVersionKind]resource{}, client: newClient(func() (*rest.Config, error) { return f.options.Connect(name) }, identity),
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
	for _, placement := range slices.Sorted(maps.Keys(changes)) {
		// A rollout's clusters share a grant, so they are worked on together, and older rollouts first.
		m.wakeLocked(m.slots[placement], cmp.Or(changes[placement], &work.Assignment{}).Grant)
	}
	for s := range m.neighbourly {
		m.wakeLocked(s, urgent)
	}
}

func (m *member) wakeLocked(s *slot, rank int64) {
	if s.dirty = true; !s.active {
		s.active = true
		m.fleet.queue.add(job{m, s, rank})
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
			s.timer = nil
		}
		if assignment == nil && m.slots[s.placement] == s {
			delete(m.slots, s.placement)
			delete(m.neighbourly, s)
			m.useLocked(s, nil)
		}
		if !s.dirty || assignment == nil || m.fleet.ctx.Err() != nil {
			s.active = false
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
	if m.useLocked(s, p.watches); !p.neighbourly {
		delete(m.neighbourly, s)
	}
	if !p.again.IsZero() {
		s.timer = time.AfterFunc(time.Until(p.again), func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.wakeLocked(s, urgent)
		})
	}
	m.mu.Unlock()

	if !overtaken && !assignment.Provisional && m.fleet.ctx.Err() == nil && (s.answered != assignment || !reflect.DeepEqual(s.last, &report)) {
		s.last, s.answered = &report, assignment
		m.fleet.options.Report(s.placement, m.name, report)
	}
}

// useLocked replaces the watches that a slot keeps, and stops those that none does.
func (m *member) useLocked(s *slot, watches []*watch) {
	for _, w := range watches {
		w.users++
	}
	for _, w := range s.using {
		if w.users--; w.users == 0 {
			m.stopLocked(w)
		}
	}
	s.using = watches
}

func (m *member) stopLocked(w *watch) {
	if w.stop(); m.watches[w.scope] == w {
		delete(m.watches, w.scope)
	}
}

// standingWatch returns a watch on our objects of a kind, if one is up to date, and keeps it for the slot.
func (m *member) standingWatch(s *slot, gvk schema.GroupVersionKind) *watch {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.watches[scope{resource: m.kinds[gvk]}]
	if w == nil || !w.upToDate() {
		return nil
	}
	w.users, s.using = w.users+1, append(s.using, w)
	return w
}

// watch returns the watch on a scope, starting it if need be, and keeps it for the slot.
func (m *member) watch(s *slot, sc scope, large bool) *watch {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.watches[sc]
	if w == nil {
		w = m.startWatch(sc, large)
		m.watches[sc], m.kinds[sc.GroupVersionKind] = w, sc.resource
	}
	w.users, s.using = w.users+1, append(s.using, w)
	return w
}

func (m *member) startWatch(sc scope, large bool) *watch {
	ctx, stop := context.WithCancel(as(m.fleet.ctx, sc.user))
	w := &watch{
		scope: sc, client: m.client, stop: stop, listed: make(chan struct{}), expired: map[types.NamespacedName]*live{},
		objects: map[types.NamespacedName]*live{}, offset: offsetOf(m.name, sc),
		filter: listOptions{labels: object.InstallationLabel + "=" + m.fleet.options.Installation},
	}
	if large {
		w.listing = m.fleet.bulkLists
	}
	if sc.only.Name != "" {
		w.filter = listOptions{fields: fields.OneTermEqualSelector("metadata.name", sc.only.Name).String()}
	}
	w.changed = func(placements ...string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		wake := func(s *slot) {
			if s != nil && slices.Contains(s.using, w) {
				m.wakeLocked(s, urgent)
			}
		}
		if len(placements) == 0 || sc.only.Name != "" {
			placements = slices.Collect(maps.Keys(m.slots))
		}
		for _, placement := range placements {
			wake(m.slots[placement])
		}
		for s := range m.neighbourly {
			wake(s)
		}
	}
	m.fleet.spawn(func() { w.run(ctx) })
	return w
}

// discard ends a watch whose kind has gone, so that one which comes back gets a fresh start.
func (m *member) discard(w *watch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopLocked(w)
	m.client.forget(w.GroupVersion())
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
	m.neighbourly[s] = true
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
