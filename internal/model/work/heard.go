package work

import (
	"reflect"

	"k8s.io/utils/lru"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Heard is a report as it is kept. There is one for each binding, and most clusters of a placement say the same.
type Heard struct {
	shared   *Report
	identity string
}

// Hear keeps a report by itself.
func Hear(report Report) Heard {
	identity := report.Identity
	report.Identity = ""
	return Heard{&report, identity}
}

// Report is empty if nothing has been heard.
func (h Heard) Report() (report Report) {
	if h.shared != nil {
		report = *h.shared
	}
	report.Identity = h.identity
	return report
}

// Listener lets equal reports share their memory. It is safe for concurrent use.
type Listener struct{ recent *lru.Cache }

// NewListener has heard nothing.
func NewListener() Listener { return Listener{lru.New(1000)} }

// Hear keeps a report.
func (l Listener) Hear(placement string, report Report) Heard {
	type gist struct {
		placement string
		grant     int64
		health    record.Health
	}
	heard, key := Hear(report), gist{placement, report.Grant, report.Health}
	if like, found := l.recent.Get(key); found && reflect.DeepEqual(like, heard.shared) {
		heard.shared = like.(*Report)
	} else {
		l.recent.Add(key, heard.shared)
	}
	return heard
}
