package cluster

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
)

// busyQueue starts nothing by itself, so that a test can see the order.
type busyQueue struct{ queue }

func (q *busyQueue) put(placement string, class class, n int) (last job) {
	for range n {
		last = job{member: &member{}, slot: &slot{placement: placement}, class: class, grant: int64(placement[0])}
		q.add(last)
	}
	return last
}

// take starts up to n jobs, and returns their placements in runs, such as "a×128 b×1".
func (q *busyQueue) take(n int) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	var runs []string
	last, length := "", 0
	for j, ok := q.nextLocked(); ok; j, ok = q.nextLocked() {
		if j.slot.placement != last {
			runs, last, length = append(runs, ""), j.slot.placement, 0
		}
		length++
		if runs[len(runs)-1], n = fmt.Sprint(last, "×", length), n-1; n == 0 {
			break
		}
	}
	return strings.Join(runs, " ")
}

func TestRollbacksGoFirstThenRepairsThenRolloutsInTurns(t *testing.T) {
	q := &busyQueue{queue{workers: steadyWorkers, hiring: true}}
	queued := q.put("a", rollout, 1000)
	q.take(300)
	q.put("b", rollout, 200)
	q.put("drift", repair, 1)
	q.put("rollback", pressing, 2)
	queued.class = pressing
	q.promote(queued)
	if got, want := q.take(1000), "a×1 rollback×2 drift×1 a×84 b×128 a×128 b×72 a×487"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPostponedRolloutsGoOneAtATimeAndThenByThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, reported, clusters := time.Now(), make(chan string, 10), map[string]*simkube.Cluster{"a": simkube.New("a"), "silent": simkube.New("silent")}
		clusters["silent"].SetFaults(simkube.Faults{Hang: true})
		fleet := NewFleet(Options{
			Installation: "test", Log: slog.New(slog.DiscardHandler), Connect: func(name string) (*rest.Config, error) { return clusters[name].Config(), nil },
			Report: func(placement, _ string, _ work.Report) {
				reported <- fmt.Sprint(placement, " ", time.Since(began).Truncate(time.Second))
			},
		})
		defer fleet.Close()
		fleet.Postpone(began.Add(5 * time.Second))
		fleet.Assign("a", map[string]*work.Assignment{"first": {Terms: work.Terms{Grant: 1}}})
		synctest.Wait()
		fleet.Assign("a", map[string]*work.Assignment{"next": {Terms: work.Terms{Grant: 1}}})
		synctest.Wait()
		fleet.Assign("silent", map[string]*work.Assignment{"second": {Terms: work.Terms{Grant: 2}}})
		fleet.Assign("a", map[string]*work.Assignment{"third": {Terms: work.Terms{Grant: 3}}, "rollback": {Terms: work.Terms{Grant: 4}, Pressing: true}})
		if got, want := <-reported+", "+<-reported+", "+<-reported+", "+<-reported, "first 0s, next 0s, rollback 0s, third 5s"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestMoreSilentClustersThanWorkersHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent, healthy, reported := simkube.New("silent"), simkube.New("healthy"), make(chan time.Time, 1)
		silent.SetFaults(simkube.Faults{Hang: true})
		fleet := NewFleet(Options{
			Installation: "test", Log: slog.New(slog.DiscardHandler),
			Connect: func(name string) (*rest.Config, error) {
				if name == "healthy" {
					return healthy.Config(), nil
				}
				return silent.Config(), nil
			},
			Report: func(_, name string, _ work.Report) {
				if name == "healthy" {
					reported <- time.Now()
				}
			},
		})
		defer fleet.Close()
		began := time.Now()
		for i := range 2 * steadyWorkers {
			fleet.Assign(fmt.Sprint("silent-", i), map[string]*work.Assignment{"shop": {}})
		}
		fleet.Assign("healthy", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}}})
		if waited := (<-reported).Sub(began); waited >= server.ReadTimeout {
			t.Errorf("the healthy cluster waited %s on the virtual clock, until others' requests had timed out", waited)
		} else {
			t.Log("it waited", waited)
		}
	})
}
