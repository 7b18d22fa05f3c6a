package loop

import (
	"context"
	"sync"
	"time"
)

// What another process prunes or lets go looks like drift to this one. It pushes first, so a look
// at the status branch, taken after the object was lost, tells the two apart.

const (
	// gitPatience is how long a repair waits for that look, since an outage must not stop repairs.
	gitPatience = 2 * time.Second
	// rivalPatience takes its place for rivalMemory after a sign of another writer.
	rivalPatience, rivalMemory = 30 * time.Second, time.Hour
)

// repairs are those that wait to create or adopt an object again.
type repairs struct {
	// waiting ones need a request to git. Those in asking have had one begun since they came.
	waiting, asking []chan struct{}

	mu sync.Mutex // guards the rest
	// failed is when git last left a repair without an answer, and contested when the branch last seemed to have another writer.
	failed, contested time.Time
}

// awaitBranch is called by a worker. It returns once the assignments follow from the branch as it was at the call, or git has failed to say.
func (l *loop) awaitBranch(ctx context.Context, occasion ...string) {
	r, answered := &l.repairs, make(chan struct{})
	if r.within(gitPatience, &r.failed) {
		return
	}
	l.post(func() { r.waiting = append(r.waiting, answered) }, occasion...)
	// Time is counted in ticks, so that a process which was suspended does not blame git.
	const tick = 500 * time.Millisecond
	for waited := time.Duration(0); waited < gitPatience || waited < rivalPatience && r.within(rivalMemory, &r.contested); waited += tick {
		select {
		case <-ctx.Done():
			return
		case <-answered:
			return
		case <-time.After(tick):
			l.Pause(occasion...)
		}
	}
	r.note(&r.failed)
}

func (r *repairs) note(moment *time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*moment = time.Now()
}

func (r *repairs) within(period time.Duration, moment *time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(*moment) < period
}

// ask is called when a request to git begins. It reports whether a repair waits for the answer.
func (r *repairs) ask() bool {
	r.waiting, r.asking = nil, append(r.asking, r.waiting...)
	return len(r.asking) > 0
}

// giveUp is called when one fails. Those that came meanwhile need not see another do so.
func (r *repairs) giveUp() {
	if r.ask() {
		r.note(&r.failed)
	}
}

// answerRepairs comes after the decision, since that is what takes up a branch which has been read again.
func (l *loop) answerRepairs() {
	switch r := &l.repairs; {
	case l.store.stale:
		r.note(&r.contested)
	case !l.store.running:
		for _, answered := range r.asking {
			close(answered)
		}
		r.asking = nil
	}
}
