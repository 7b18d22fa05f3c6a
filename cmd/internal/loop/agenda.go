package loop

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/apply/decide"
)

// This file says which placements the next decision is for. That is all that have news, unless the processors are too busy for a rollback to wait for them.

// takeAgenda returns the placements to decide for, or none for all that are not resting.
func (l *loop) takeAgenda() (only []string) {
	later := map[string]bool{}
	switch l.world.Resting = nil; {
	case l.allDirty:
	case l.newHead:
		l.world.Resting = decide.Unaffected(l.fleet, l.previous, l.world.Head)
		maps.DeleteFunc(l.world.Resting, func(id string, _ bool) bool { return l.dirty[id] })
		if !l.Backlogged() {
			break
		}
		// The head may hold a rollback.
		for id := range decide.Unconcerned(l.fleet, l.previous, l.world.Head) {
			if !l.world.Resting[id] && l.outcomes[id].Independent {
				l.world.Resting[id], later[id] = true, true
			}
		}
	default:
		only, later = slices.Collect(l.due), l.dirty
		for _, id := range only {
			delete(later, id)
		}
	}
	l.dirty, l.allDirty, l.newHead, l.previous = later, false, false, nil
	return only
}

// due yields the placements that have news, less those that are making way.
func (l *loop) due(yield func(id string) bool) {
	makingWay := l.makingWay()
	for id := range l.dirty {
		if waits := makingWay && l.outcomes[id].Independent && !l.outcomes[id].Pressing; !waits && !yield(id) {
			return
		}
	}
}

func (l *loop) anyDue() bool {
	for range l.due {
		return true
	}
	return false
}

// longestWay keeps a rollback on a slow cluster from holding others up for long.
const longestWay = 30 * time.Second

// makeWay has other rollouts wait for a rollback or a waived run, if they keep the processors busy. They slow to a trickle, and are not
// decided for, so that the pushes which it waits for hold little else. It returns when they go on in any case.
func (l *loop) makeWay() time.Time {
	// The first head may hold a rollback, and takes several times as long to build while every cluster is being listed.
	pressing := l.awaitsFirstPoll()
	for _, outcome := range l.outcomes {
		pressing = pressing || outcome.Pressing
	}
	if !pressing {
		l.pressedUntil = time.Time{}
	} else if l.pressedUntil.IsZero() && l.Backlogged() {
		l.pressedUntil = time.Now().Add(longestWay)
	}
	if l.clusters.Postpone(l.pressedUntil); !l.makingWay() {
		return time.Time{}
	}
	return l.pressedUntil
}

func (l *loop) makingWay() bool { return time.Now().Before(l.pressedUntil) }
