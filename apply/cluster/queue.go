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

// urgent is the rank of work that follows from a watch or a timer. It is short, and drift should not wait for a large rollout.
const urgent = -1

// job is a slot that has work to do. Lower ranks go first.
type job struct {
	member *member
	slot   *slot
	rank   int64
}

type jobs []job

func (j jobs) Len() int      { return len(j) }
func (j jobs) Swap(a, b int) { j[a], j[b] = j[b], j[a] }
func (j jobs) Less(a, b int) bool {
	return cmp.Or(cmp.Compare(j[a].rank, j[b].rank), cmp.Compare(j[a].slot.placement, j[b].slot.placement)) < 0
}
func (j *jobs) Push(added any) { *j = append(*j, added.(job)) }
func (j *jobs) Pop() any {
	last := (*j)[len(*j)-1]
	(*j)[len(*j)-1], *j = job{}, (*j)[:len(*j)-1]
	return last
}

// queue runs jobs on as many goroutines as are worth having.
type queue struct {
	spawn func(func())

	mu      sync.Mutex // guards the rest, and each member's passes and deferred
	waiting jobs
	workers int
	// hiring is set while a look at the processors is due, and crowded if the last found a long line for them.
	hiring, crowded bool
}

func (q *queue) add(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	heap.Push(&q.waiting, j)
	q.staffLocked(steadyWorkers)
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
			return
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
	for len(q.waiting) > 0 {
		j := heap.Pop(&q.waiting).(job)
		if j.member.passes < memberPasses {
			j.member.passes++
			return j, true
		}
		heap.Push(&j.member.deferred, j)
	}
	return job{}, false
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
	if done.member.passes--; len(done.member.deferred) > 0 {
		heap.Push(&q.waiting, heap.Pop(&done.member.deferred))
	}
	if q.workers <= steadyWorkers || !q.crowded {
		next, more = q.nextLocked()
	}
	if !more {
		q.workers--
		q.staffLocked(steadyWorkers)
	}
	return next, more
}
