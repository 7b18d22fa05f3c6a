package cluster

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// memory is what a slot keeps between passes. Losing it costs requests, never correctness.
type memory struct {
	// objects are sorted by key.
	objects []*objectMemory
	jobs    map[string]record.Job
	// warnings are the server's about each object's last write. Until there is a report, the assignment has them.
	warnings []record.Finding
	// deleted and retries belong to the terms of the last pass's assignment.
	assignment *work.Assignment
	deleted    []object.Key
	// rechecked and sought are the last Assignment.Recheck and Lapsing that were carried out.
	rechecked time.Time
	sought    int64
	// outages counts passes in a row that could not finish.
	outages int
	// lastOutage is the last of them that was a proxy's answer to a request for the present content.
	lastOutage error
	charts     map[object.Key]*chartMemory
	former     formerOutputs
}

// objectMemory spares requests and comparisons for one object. A fleet has hundreds of thousands, so it is small.
type objectMemory struct {
	key *object.Key
	// agreed is the manifest, and agreedContent the live content, that were last found to match.
	agreed        *object.Object
	agreedContent uint64
	// sent is the manifest last applied, and reply the content that the server made of it.
	sent  *object.Object
	reply uint64
	// taken is set once the name has turned out to be in use.
	taken  bool
	judged judgement
	// troubles is there during a pass, and afterwards only if it holds something.
	*troubles
}

type troubles struct {
	// removed is the object that we have deleted, while the watch may still show it.
	removed types.UID
	// deleting is when it was first seen to be waiting for a finalizer.
	deleting time.Time
	// autoscaledUntil is when to look again for an autoscaler that is not ours.
	autoscaledUntil time.Time
	// expired is the last state of a hook that is gone, until its result is in the ledger.
	expired   *live.Object
	diagnosis diagnosis
	// unreadySince is when the object was first found not to be ready.
	unreadySince time.Time
	// newest is the ReplicaSet that has a Deployment's template, at one live version.
	newest struct{ version, name string }
	// binding is what is known of the storage class of a claim that is not bound.
	binding struct {
		late bool
		next time.Time
	}
	rivalry rivalry
	setback setback
	// outsiderUntil is when to look again at a Namespace that is shared with another installation.
	outsiderUntil time.Time
	compared      *comparison
	// lentAs is the hash of the manifest that a lent Namespace was found to meet, and lentUntil when to look again.
	lentAs    string
	lentUntil time.Time
	// heldSince is when a hold was first seen, until the record says so.
	heldSince time.Time
}

func (t *troubles) none() bool {
	return t.removed == "" && t.unreadySince.IsZero() && t.diagnosis == diagnosis{} && t.newest.version == "" && t.binding.next.IsZero() &&
		t.rivalry.repairs == 0 && t.rivalry.due.IsZero() &&
		t.setback.attempts == 0 && t.outsiderUntil.IsZero() && t.lentAs == "" && t.autoscaledUntil.IsZero() && t.compared == nil && t.heldSince.IsZero()
}

// setback is a failure that is not tried again before a time.
type setback struct {
	attempts int
	until    time.Time
	// version is the live version that it was about. Another is worth trying at once.
	version string
	// aboutKind is set if the kind could not be reached. Once it can, the setback is over.
	aboutKind bool
	result    result
}

// spareTroubles are empty. Each pass needs one for each object, and few objects keep theirs.
var spareTroubles = sync.Pool{New: func() any { return &troubles{} }}

// recall returns an object's memory, and keeps it for the next pass.
func (p *pass) recall(o *object.Object) (m *objectMemory) {
	earlier := p.slot.memory.objects
	if i, found := slices.BinarySearchFunc(earlier, o.Key, func(m *objectMemory, key object.Key) int { return m.key.Compare(key) }); found {
		m = earlier[i]
	} else {
		m = &objectMemory{}
	}
	if m.key, p.recalled = &o.Key, append(p.recalled, m); m.troubles == nil {
		m.troubles = spareTroubles.Get().(*troubles)
	}
	return m
}

// remember forgets the objects that this pass had no use for.
func (p *pass) remember() {
	for _, m := range p.recalled {
		if m.troubles != nil && m.none() {
			*m.troubles = troubles{}
			spareTroubles.Put(m.troubles)
			m.troubles = nil
		}
	}
	slices.SortFunc(p.recalled, func(a, b *objectMemory) int { return a.key.Compare(*b.key) })
	p.slot.memory.objects = p.recalled
}

// agree notes that the cluster holds the manifest.
func (p *pass) agree(it *item, l *live.Object) {
	if l.HoldUntil != "" {
		// It is not settled until the annotation has gone.
		return
	}
	if it.memory.agreed, it.memory.agreedContent, it.memory.setback = it.Object, l.Content, (setback{}); p.Plain(it.Target) {
		it.watch.Shed(l)
	}
}
