package cluster

import (
	"cmp"
	"container/heap"
	"sync"
	"time"
)

const (
	// fleetPasses bounds the memory that a change to everything takes. It is enough to keep the processors busy.
	fleetPasses = 256
	// memberPasses bounds what one cluster can hold up.
	memberPasses = 16
	// patience is how long a pass counts against fleetPasses. After that it is waiting for its cluster, and must not keep others waiting.
	patience = 500 * time.Millisecond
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
}

func (q *queue) add(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	heap.Push(&q.waiting, j)
	q.staffLocked()
}

func (q *queue) staffLocked() {
	for q.workers < fleetPasses {
		j, ok := q.nextLocked()
		if !ok {
			return
		}
		q.workers++
		q.spawn(func() { q.work(j) })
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
	for more := true; more; {
		overdue := time.AfterFunc(patience, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.workers--
			q.staffLocked()
		})
		j.member.work(j.slot)
		j, more = q.finish(j, overdue.Stop())
	}
}

// finish returns the next job, unless the worker has been replaced meanwhile.
func (q *queue) finish(done job, inTime bool) (next job, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if done.member.passes--; len(done.member.deferred) > 0 {
		heap.Push(&q.waiting, heap.Pop(&done.member.deferred))
	}
	if !inTime {
		q.staffLocked()
	} else if next, more = q.nextLocked(); !more {
		q.workers--
	}
	return next, more
}
