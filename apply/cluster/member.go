package cluster

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// member is one cluster.
type member struct {
	fleet  *Fleet
	name   string
	client *server.Client
	// passes and deferred belong to the fleet's queue.
	passes   int
	deferred jobs

	mu      sync.Mutex // guards the rest, and each slot's own guarded fields
	slots   map[string]*slot
	watches map[server.Scope]*watch
	// kinds gives the resource that each kind was last watched as.
	kinds map[schema.GroupVersionKind]server.Resource
	// confined holds the resources that the account may watch only in some namespaces.
	confined map[server.Resource]bool
	locks    map[object.Key]chan struct{}
	// neighbourly slots depend on objects or assignments of other placements, so any change wakes them.
	neighbourly map[*slot]bool
}

// slot is one placement on one cluster. At most one pass runs on it at a time.
type slot struct {
	placement string
	// queuedAs belongs to the fleet's queue. It is 0 unless the slot waits there.
	queuedAs class

	// Guarded by the member's mutex. A slot is active from when it is queued until its work is done.
	assignment    *work.Assignment
	active, dirty bool
	using         []*watch
	timer         *time.Timer

	// Only the running pass touches these.
	memory memory
	last   work.Heard
	// answered is the assignment that last was about.
	answered *work.Assignment
}

func newMember(f *Fleet, name, identity string) *member {
	return &member{
		fleet: f, name: name, slots: map[string]*slot{}, watches: map[server.Scope]*watch{}, locks: map[object.Key]chan struct{}{}, neighbourly: map[*slot]bool{},
		kinds: map[schema.GroupVersionKind]server.Resource{}, confined: map[server.Resource]bool{},
		client: server.NewClient(func() (*rest.Config, error) { return f.options.Connect(name) }, identity),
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
		m.wakeLocked(m.slots[placement], rollout)
	}
	for s := range m.neighbourly {
		m.wakeLocked(s, repair)
	}
}

func (m *member) wakeLocked(s *slot, class class) {
	j := job{member: m, slot: s, class: class}
	if s.assignment != nil && class == rollout {
		if j.grant = s.assignment.Grant; s.assignment.Pressing {
			j.class = pressing
		}
	}
	if s.dirty = true; !s.active {
		s.active = true
		m.fleet.queue.add(j)
	} else if j.class == pressing {
		m.fleet.queue.promote(j)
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
			forgetExpired(s, time.Now())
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
	report := p.run(server.As(m.fleet.ctx, assignment.User))

	m.mu.Lock()
	overtaken := s.assignment != assignment
	if m.useLocked(s, p.watches); !p.neighbourly {
		delete(m.neighbourly, s)
	}
	if p.complete {
		forgetExpired(s, p.now.Add(-expiredJobAge))
	}
	if !p.again.IsZero() {
		s.timer = time.AfterFunc(time.Until(p.again), func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.wakeLocked(s, repair)
		})
	}
	m.mu.Unlock()

	if !overtaken && !assignment.Provisional && m.fleet.ctx.Err() == nil && (s.answered != assignment || !reflect.DeepEqual(s.last.Report(), report)) {
		s.last, s.answered = m.fleet.listener.Hear(s.placement, report), assignment
		m.fleet.options.Report(s.placement, m.name, report)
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
