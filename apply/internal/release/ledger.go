// Package release is what a cluster remembers of a chart: its releases, their progress, and its generated values.
// It decides which operation comes next, and reaches the cluster only through an interface.
package release

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/fleetwave/fleetwave/apply/internal/generated"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

const (
	format = 1
	// mostReleases are kept for each placement, as Helm keeps ten.
	mostReleases = 10
	// largest leaves room in a Secret's megabyte, and largestUnpacked bounds what one may cost to read.
	largest         = 900 << 10
	largestUnpacked = 64 << 20
)

// Ledger is kept in one Secret for each chart on each cluster. Placements that each take a part of the chart share it.
type Ledger struct {
	Format int `json:"format"`
	// Values are newest first.
	Values []generated.Value `json:"values,omitempty"`
	// Releases are oldest first.
	Releases []*Release `json:"releases"`
}

// Release is one operation of one placement.
type Release struct {
	Placement string `json:"placement"`
	// Epoch and Grant are those that it was begun under. A cluster that is ahead of its record shows that here first.
	Epoch string `json:"epoch"`
	Grant int64  `json:"grant"`

	// Number is Helm's revision. After a rollback, Facts has that of the release which was returned to.
	Number    int            `json:"number"`
	Operation hook.Operation `json:"operation"`
	Progress  hook.Progress  `json:"progress"`
	// Run tells its hooks from those of every other release.
	Run     string  `json:"run"`
	Content Content `json:"content"`

	Rendering `json:",inline"`
	// Unadopted is what Helm's last release had, and this one has not.
	Unadopted []object.Key `json:"unadopted,omitempty"`
}

// Rendering is how a chart was rendered for the cluster. It is empty for a chart that is the same everywhere.
type Rendering struct {
	Facts             chart.Facts `json:"facts"`
	generated.Choices `json:",inline"`
	// Output is a digest of the result.
	Output string `json:"output,omitempty"`
	// Own lists the objects and hooks that are not as the snapshot has them. It is their inventory.
	Own []Own `json:"own,omitempty"`
	// Lacks lists those of the snapshot that the cluster does not get.
	Lacks []object.Key `json:"lacks,omitempty"`
}

// Content identifies what a snapshot has of a chart.
type Content struct {
	Digest  string `json:"digest"`
	Private string `json:"private,omitempty"`
	// Recipe is the same for every placement that takes a part of the chart.
	Recipe    string `json:"recipe,omitempty"`
	AsUpgrade string `json:"asUpgrade,omitempty"`
	Renewal   string `json:"renewal,omitempty"`
}

// ContentOf identifies a chart.
func ContentOf(c *contents.Chart) Content {
	content := Content{Digest: c.Digest, Private: c.Private, Renewal: c.Renewal}
	if c.Recipe != nil {
		content.Recipe, content.AsUpgrade = c.Recipe.Digest, c.Recipe.AsUpgrade
	}
	return content
}

// Of reports whether the release is of a chart. While secret values are unknown, it goes by the rest.
func (r *Release) Of(c *contents.Chart) bool {
	if r == nil || c == nil || r.Content.Digest != c.Digest {
		return false
	}
	return r.Content.Private == c.Private || r.Content.Private == "" || c.Private == ""
}

// Event is the moment that the release is at.
func (r *Release) Event() hook.Event {
	return hook.Event{Operation: r.Operation, Step: r.Progress.Step}
}

// Last returns the newest release that fits, or nil.
func (l *Ledger) Last(fits func(*Release) bool) *Release {
	for _, r := range slices.Backward(l.Releases) {
		if fits(r) {
			return r
		}
	}
	return nil
}

// Latest returns a placement's newest release, or nil.
func (l *Ledger) Latest(placement string) *Release {
	return l.Last(func(r *Release) bool { return r.Placement == placement })
}

// Add records a release, and lets go of the placement's oldest.
func (l *Ledger) Add(r *Release) {
	l.Releases, l.Values = append(l.Releases, r), generated.Remember(l.Values, r.Values)
	if own := l.of(r.Placement); len(own) > mostReleases {
		l.Drop(own[0])
	}
}

func (l *Ledger) of(placement string) []*Release {
	return slices.DeleteFunc(slices.Clone(l.Releases), func(r *Release) bool { return r.Placement != placement })
}

// Drop forgets a release.
func (l *Ledger) Drop(r *Release) {
	l.Releases = slices.DeleteFunc(l.Releases, func(other *Release) bool { return other == r })
}

// Forget drops all of a placement's releases.
func (l *Ledger) Forget(placement string) {
	l.Releases = slices.DeleteFunc(l.Releases, func(r *Release) bool { return r.Placement == placement })
}

// Inventory lists the objects that a placement may have put on the cluster, besides those of its snapshots.
func (l *Ledger) Inventory(placement string) (stubs []*object.Object) {
	listed := map[object.Key]bool{}
	for _, r := range slices.Backward(l.of(placement)) {
		for _, own := range r.Own {
			if !own.Hook && !listed[own.Key] {
				listed[own.Key], stubs = true, append(stubs, own.Stub())
			}
		}
	}
	return stubs
}

var errTooLarge = errors.New("what the chart looks up and generates does not fit in a Secret; have it look up single objects, and not lists")

// compressors take a megabyte each.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Encode drops copies, and then releases, oldest first, until the rest fit in a Secret.
func (l *Ledger) Encode() ([]byte, error) {
	l.Format = format
	for {
		var packed bytes.Buffer
		w := compressors.Get().(*gzip.Writer)
		w.Reset(&packed)
		// Writing to memory cannot fail.
		_, _ = w.Write(object.Encode(l))
		_ = w.Close()
		if compressors.Put(w); packed.Len() <= largest {
			return packed.Bytes(), nil
		}
		if i := slices.IndexFunc(l.Releases, (*Release).hasCopies); i >= 0 {
			l.Releases[i].dropCopies()
			continue
		}
		i := slices.IndexFunc(l.Releases, func(r *Release) bool { return r != l.Latest(r.Placement) })
		if i < 0 {
			return nil, errTooLarge
		}
		l.Drop(l.Releases[i])
	}
}

// Decode undoes Encode.
func Decode(packed []byte) (*Ledger, error) {
	var l Ledger
	if err := unpack(packed, &l); err != nil {
		return nil, err
	}
	if l.Format != format {
		return nil, fmt.Errorf("it has format %d, and this release of Fleetwave reads %d", l.Format, format)
	}
	err := generated.Check(l.Values)
	for _, r := range l.Releases {
		if r == nil || r.Progress.Passed < 0 {
			return nil, errDamaged
		}
		err = errors.Join(err, generated.Check(r.Values))
	}
	if err != nil {
		return nil, errDamaged
	}
	return &l, nil
}

// errDamaged says no more, since a decoder's words may quote what it read.
var errDamaged = errors.New("its content is damaged")

func unpack(packed []byte, into any) error {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil || json.NewDecoder(io.LimitReader(r, largestUnpacked)).Decode(into) != nil {
		return errDamaged
	}
	return nil
}
