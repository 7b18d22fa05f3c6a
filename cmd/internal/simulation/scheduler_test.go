package simulation

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

// fate is what becomes of an effect.
type fate int

const (
	lands fate = iota
	// refused effects do not happen. Those whose reply is lost do.
	refused
	replyLost
)

var errFault = errors.New("connection reset")

// conduct is how one kind of effect behaves. Only the scheduler calls it, so that chance is drawn in a fixed order.
type conduct interface {
	delay() time.Duration
	stalled() bool
	fate() fate
}

// atOnce is an effect that only waits for its turn.
type atOnce struct{}

func (atOnce) delay() time.Duration { return 0 }
func (atOnce) stalled() bool        { return false }
func (atOnce) fate() fate           { return lands }

// gate is a goroutine that waits for its turn.
type gate struct {
	name    string
	conduct conduct
	due     time.Time
	passed  chan fate
}

// scheduler lets one goroutine through at a time, and waits for all that follows from it.
type scheduler struct {
	*rand.Rand
	// order lists the gates passed.
	order   []string
	arrived chan struct{}

	mu      sync.Mutex // guards waiting
	waiting []*gate
}

// wait stops at a gate.
func (s *scheduler) wait(ctx context.Context, name string, c conduct) fate {
	g := &gate{name: name, conduct: c, passed: make(chan fate, 1)}
	s.mu.Lock()
	s.waiting = append(s.waiting, g)
	s.mu.Unlock()
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	select {
	case f := <-g.passed:
		return f
	case <-ctx.Done():
		s.remove(g)
		return refused
	}
}

func (s *scheduler) remove(g *gate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(other *gate) bool { return other == g })
}

// open returns the gates that may be passed now, and when the next will be, if that is before limit.
func (s *scheduler) open(limit time.Time) (gates []*gate, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortStableFunc(s.waiting, func(a, b *gate) int { return cmp.Compare(a.name, b.name) })
	now, next := time.Now(), limit
	for _, g := range s.waiting {
		if g.due.IsZero() {
			g.due = now.Add(g.conduct.delay())
		}
		switch {
		case g.conduct.stalled():
		case !g.due.After(now):
			gates = append(gates, g)
		case g.due.Before(next):
			next = g.due
		}
	}
	return gates, next
}

// run goes on until some steps have been taken or some time has passed, and reports whether it was the time. It calls check after each step.
func (s *scheduler) run(steps int, d time.Duration, check func() (goOn bool)) (timeUp bool) {
	for limit := time.Now().Add(d); ; {
		if synctest.Wait(); !check() || steps == 0 {
			return false
		}
		gates, next := s.open(limit)
		if len(gates) == 0 && !time.Now().Before(limit) {
			return true
		} else if len(gates) == 0 {
			s.sleep(next)
			continue
		}
		g := gates[s.IntN(len(gates))]
		s.remove(g)
		s.order, steps = append(s.order, g.name), steps-1
		g.passed <- g.conduct.fate()
	}
}

func (s *scheduler) sleep(until time.Time) {
	select {
	case <-s.arrived:
	default:
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-s.arrived:
	case <-timer.C:
	}
}

func (s *scheduler) oneIn(n int) bool { return s.IntN(n) == 0 }

func pick[T any](s *scheduler, among ...T) T { return among[s.IntN(len(among))] }

// condition is the state of a server, or of the way to it.
type condition string

const (
	fine  condition = "fine"
	slow  condition = "slow"
	flaky condition = "flaky"
	down  condition = "down"
	hung  condition = "hung"
)

// link is the way to a server.
type link struct {
	*scheduler
	condition condition
	usual     time.Duration
}

func (l *link) stalled() bool { return l.condition == hung }

func (l *link) delay() time.Duration {
	if l.condition == slow {
		return time.Duration(l.IntN(8000)) * time.Millisecond
	}
	return l.usual * time.Duration(l.IntN(3))
}

func (l *link) fate() fate {
	switch l.condition {
	case down:
		return refused
	case flaky:
		return pick(l.scheduler, lands, lands, refused, replyLost)
	default:
		return lands
	}
}
