package loop

import (
	"errors"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// startLaggard replaces the loop with one that would hear of a commit, or of another writer, only after an hour.
func (b *bed) startLaggard(changes ...func(*Options)) {
	_ = b.stop()
	b.start(append(changes, func(o *Options) { o.Interval = time.Hour })...)
	b.pass(time.Minute)
}

// withdrawByRival has a second loop take the placement off both clusters, and end.
func (b *bed) withdrawByRival() {
	stop := b.stop
	delete(b.files, "shop.yaml")
	b.release("v1")
	b.start(func(o *Options) { o.StatusInterval = time.Second })
	b.pass(2 * time.Minute)
	_, b.stop = b.stop(), stop
}

func TestWhatAnotherProcessHasPrunedIsNotPutBack(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.startLaggard()
		b.withdrawByRival()
		b.runs("", "")
	})
}

func TestOnceAnotherWriterIsKnownARepairWaitsLongerForGit(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.startLaggard()
		b.recorded(func(theirs *record.Fleet) { theirs.Ledger.RetiredPlacements = map[string]int{"theirs": 7} })
		b.loseApp("prod")
		b.pass(time.Minute)
		b.runs("v1", "v1")
		set(b, &b.listTime, 5*gitPatience)
		b.withdrawByRival()
		b.runs("", "")
	})
}

func TestTheTimeThatAProcessIsSuspendedDoesNotCountAgainstGit(t *testing.T) {
	onBed(t, "", func(b *bed) {
		const suspension = 20 * time.Second
		var wakes time.Time
		b.startLaggard(func(o *Options) {
			// It stands still from just after its first question, and so does the request.
			o.Pause = func(occasion ...string) {
				if read(b, &wakes).IsZero() && occasion[0] == "repair" {
					set(b, &wakes, time.Now().Add(suspension))
				} else if occasion[0] != "pass" {
					time.Sleep(time.Until(read(b, &wakes)))
				}
			}
		})
		set(b, &b.listTime, suspension+time.Second)
		b.withdrawByRival()
		b.runs("", "")
	})
}

func TestARepairWaitsLittleForGit(t *testing.T) {
	for name, c := range map[string]struct {
		listTime, repaired time.Duration
		listError          error
	}{
		"that answers": {listTime: time.Second / 4, repaired: time.Second / 4},
		"that refuses": {listTime: time.Second / 4, repaired: time.Second / 4, listError: errors.New("bad gateway")},
		"that hangs":   {listTime: time.Hour, repaired: gitPatience},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, "", func(b *bed) {
				// The first time, progress is waiting for its push.
				for range 2 {
					b.pass(time.Second)
					set(b, &b.listTime, c.listTime)
					set(b, &b.listError, c.listError)
					b.loseApp("prod")
					b.pass(c.repaired - time.Millisecond)
					b.runs("v1", "")
					b.pass(time.Millisecond)
					b.runs("v1", "v1")
					b.pass(statusInterval + 20*time.Second)
				}
			})
		})
	}
}

func TestOneFailureOfGitLetsTheRepairsAroundItGoOn(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.startLaggard()
		set(b, &b.listTime, time.Second)
		set(b, &b.listError, errors.New("bad gateway"))
		lists := read(b, &b.lists)
		for _, cluster := range []string{"canary", "prod"} {
			b.loseApp(cluster)
			b.pass(time.Second / 2)
		}
		b.runs("v1", "v1")
		b.loseApp("prod")
		b.pass(0)
		if b.runs("v1", "v1"); read(b, &b.lists) != lists+1 {
			b.t.Errorf("git was asked %d times", read(b, &b.lists)-lists)
		}
	})
}
