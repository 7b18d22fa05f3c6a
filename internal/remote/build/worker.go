package build

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	// A template may name a time zone, and the image has no files for them.
	_ "time/tzdata"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// workerVariable is set in the environment of a process that is to be a worker.
const workerVariable = "FLEETWAVE_BUILD_WORKER"

// Any program that can ask for a build can thus be its own worker, with no line in its main function.
func init() {
	if os.Getenv(workerVariable) != "" {
		serve()
	}
}

// worker does one job at a time for its parent.
type worker struct {
	heard chan toWorker

	sending sync.Mutex
	out     *gob.Encoder

	// place is the file that is being worked on, for the message if that goes past a limit.
	place atomic.Pointer[string]
	helm  helmWorker
	told  transcripts
}

// serve does not return.
func serve() {
	// A terminal sends these to the parent too, which must not see a build fail as it ends.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	w := &worker{heard: make(chan toWorker), out: gob.NewEncoder(os.Stdout), helm: helmWorker{}, told: transcripts{}}
	// What a library prints must not get into the conversation. It may quote values, and the parent discards it.
	os.Stdout = os.Stderr
	// A rendering is nearly all garbage, and the pool's memory counts toward the parent's.
	debug.SetGCPercent(50)
	go w.listen()
	for message := range w.heard {
		w.place.Store(new(""))
		stop := w.guard(message.Job.Limits)
		r := w.do(message.Job)
		stop()
		w.told.of(message.Job).abridge(r.Helm.Documents)
		// The next worker starts with no charts.
		r.Spent = r.Spent || liveHeap() > int64(message.Job.Limits.MemoryMiB)<<20/4
		w.send(fromWorker{Result: r})
	}
}

// listen ends the process as soon as the parent has gone, even in the middle of a job.
func (w *worker) listen() {
	for in := gob.NewDecoder(os.Stdin); ; {
		var message toWorker
		if in.Decode(&message) != nil {
			os.Exit(0)
		}
		w.heard <- message
	}
}

func (w *worker) send(message fromWorker) {
	w.sending.Lock()
	if w.out.Encode(message) != nil || message.Result != nil && message.Result.Spent {
		os.Exit(1)
	}
	w.sending.Unlock()
}

func (w *worker) ask(a access) outcome {
	w.send(fromWorker{Access: a})
	return (<-w.heard).Outcome
}

func (w *worker) do(j *job) (r *result) {
	r = &result{}
	defer func() {
		// Its words could quote a secret value.
		if recover() != nil {
			r = w.abandon("the build crashed")
		}
	}()
	var err error
	switch {
	case j.Kustomization != "":
		r.YAML, err = kustomize(&reader{ask: w.ask}, j.Kustomization)
	case j.Filling != nil:
		r.Filled, err = fill(j.Filling)
	default:
		r.Helm, err = w.helm.render(j.Helm, w.ask, func(file string) { w.place.Store(&file) })
	}
	if failure, ok := errors.AsType[*chart.Error](err); ok {
		r.Failure = failure
	} else if inFile, ok := errors.AsType[*FileError](err); ok {
		r.Failure = &chart.Error{Origin: inFile.Origin, Message: inFile.Message}
	} else if err != nil {
		r.Failure = &chart.Error{Message: err.Error()}
	}
	return r
}

func (w *worker) abandon(format string, args ...any) *result {
	return &result{Spent: true, Failure: &chart.Error{Origin: object.Origin{File: *w.place.Load()}, Message: fmt.Sprintf(format, args...)}}
}

// guard ends the process, with a last word, if the job goes past a limit before stop is called.
func (w *worker) guard(limits Limits) (stop func()) {
	const remedy = "look for a loop, a template that calls itself or nested aliases, or raise"
	memory, crowded := int64(limits.MemoryMiB)<<20, len(w.helm) > 0
	// Garbage must not count against the build.
	debug.SetMemoryLimit(memory / 2)
	done, deadline, tick := make(chan struct{}), time.NewTimer(limits.Time), time.NewTicker(5*time.Millisecond)
	go func() {
		defer deadline.Stop()
		defer tick.Stop()
		for {
			select {
			case <-done:
				return
			case <-deadline.C:
				w.send(fromWorker{Result: w.abandon("the build takes longer than %s; %s --build-timeout", limits.Time, remedy)})
			case <-tick.C:
				if memoryInUse() > memory {
					r := w.abandon("the build needs more than %d MiB of memory; %s --build-memory", limits.MemoryMiB, remedy)
					r.Crowded = crowded
					w.send(fromWorker{Result: r})
				}
			}
		}
	}()
	return func() { done <- struct{}{} }
}

// memoryInUse counts stacks too, and an allocation as soon as it is made.
func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// liveHeap is as of the last collection.
func liveHeap() int64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64())
}
