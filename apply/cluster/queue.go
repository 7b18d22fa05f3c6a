package cluster

import (
	"cmp"
	"container/heap"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// steadyWorkers keep the processors busy if clusters answer quickly. More would only take memory, and time from the status branch's writer.
	steadyWorkers = 48
	// While jobs wait and processors are idle, so many workers are added so often: the others are waiting for slow clusters.
	hires, hiringInterval = 8, 10 * time.Millisecond
	// memberPasses bounds what one cluster can hold up.
	memberPasses = 16
)

// class says what kind of work a job is. Lower classes go first.
type class int8

const (
	// pressing work is a rollback, or a run with waivers.
	pressing class = iota + 1
	// repair is whatever follows from a watch or a timer. It is short, and drift should not wait for a large rollout.
	repair
	rollout
)

// jobsInATurn is how many clusters of one rollout are started before another placement has its turn.
// With single turns, every rollout would be under way at once, and every decision would be for all of them.
const jobsInATurn = 128

// job is a slot that has work to do.
type job struct {
	member *member
	slot   *slot
	class  class
	// turn is the round in which a rollout's job is due, and grant puts older rollouts first within it.
	turn  int
	grant int64
}

type jobs []job

func (j jobs) Len() int      { return len(j) }
func (j jobs) Swap(a, b int) { j[a], j[b] = j[b], j[a] }
func (j jobs) Less(a, b int) bool {
	x, y := &j[a], &j[b]
	return cmp.Or(cmp.Compare(x.class, y.class), cmp.Compare(x.turn, y.turn), cmp.Compare(x.grant, y.grant), cmp.Compare(x.slot.placement, y.slot.placement)) < 0
}
func (j *jobs) Push(added any) { *j = append(*j, added.(job)) }
func (j *jobs) Pop() any {
	last := (*j)[len(*j)-1]
	(*j)[len(*j)-1], *j = job{}, (*j)[:len(*j)-1]
	return last
}

// queue runs jobs on as many goroutines as are worth having. client-go's work queue leaves that number to
// its caller, and any fixed one is either held up by that many silent clusters, or costs their memory all the time.
type queue struct {
	spawn func(func())

	mu      sync.Mutex // guards the rest, each member's passes and deferred, and each slot's queuedAs
	waiting jobs
	// turn is that of the last rollout job to start. places gives each placement's next place in the rounds.
	turn    int
	places  map[string]int
	workers int
	// Until postponed, a rollout job starts only if no other is running. rollouts counts those that are.
	postponed time.Time
	rollouts  int
	// hiring is set while a look at the processors is due, and crowded if the last found a long line for them.
	hiring, crowded bool
}

func (q *queue) add(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.turn, q.places = 0, nil
	}
	if j.class == rollout {
		if q.places == nil {
			q.places = map[string]int{}
		}
		place := max(q.places[j.slot.placement], q.turn*jobsInATurn)
		j.turn, q.places[j.slot.placement] = place/jobsInATurn, place+1
	}
	q.pushLocked(j)
}

// promote moves a slot that is waiting to a better class. Its old job stays behind, and is passed over.
func (q *queue) promote(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j.class < j.slot.queuedAs {
		q.pushLocked(j)
	}
}

func (q *queue) pushLocked(j job) {
	j.slot.queuedAs = j.class
	heap.Push(&q.waiting, j)
	q.staffLocked(steadyWorkers)
}

func (q *queue) postpone(until time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.postponed = until
}

func (q *queue) backlogged() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) > 10*steadyWorkers
}

func (q *queue) staffLocked(workers int) {
	for q.workers < workers {
		j, ok := q.nextLocked()
		if !ok {
			break
		}
		q.workers++
		q.spawn(func() { q.work(j) })
	}
	if len(q.waiting) > 0 && !q.hiring {
		q.hiring = true
		time.AfterFunc(hiringInterval, q.hire)
	}
}

func (q *queue) hire() {
	sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample)
	runnable := int(sample[0].Value.Uint64())
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.hiring, q.crowded = false, runnable > steadyWorkers; runnable <= runtime.GOMAXPROCS(0) {
		q.staffLocked(q.workers + hires)
	} else {
		q.staffLocked(steadyWorkers)
	}
}

func (q *queue) nextLocked() (job, bool) {
	for len(q.waiting) > 0 && (q.waiting[0].class != rollout || q.rollouts == 0 || q.postponed.IsZero() || time.Now().After(q.postponed)) {
		switch j := heap.Pop(&q.waiting).(job); {
		case j.class != j.slot.queuedAs:
			q.recallLocked(j.member)
		case j.member.passes < memberPasses:
			j.member.passes, j.slot.queuedAs, q.turn = j.member.passes+1, 0, max(q.turn, j.turn)
			if j.class == rollout {
				q.rollouts++
			}
			return j, true
		default:
			heap.Push(&j.member.deferred, j)
		}
	}
	return job{}, false
}

// recallLocked puts back a job that had to wait for its cluster, if that has room now.
func (q *queue) recallLocked(m *member) {
	if len(m.deferred) > 0 && m.passes < memberPasses {
		heap.Push(&q.waiting, heap.Pop(&m.deferred))
	}
}

func (q *queue) work(j job) {
	for more := true; more; j, more = q.finish(j) {
		j.member.work(j.slot)
	}
}

// finish returns the next job, unless the worker is one too many.
func (q *queue) finish(done job) (next job, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if done.member.passes--; done.class == rollout {
		q.rollouts--
	}
	q.recallLocked(done.member)
	if q.workers <= steadyWorkers || !q.crowded {
		next, more = q.nextLocked()
	}
	if !more {
		q.workers--
		q.staffLocked(steadyWorkers)
	}
	return next, more
}
