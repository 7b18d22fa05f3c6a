package status

import (
	"path"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// This file stores the archives of charts that a cluster may need while their repository is down.

const chartsDir = "charts"

func archiveFile(placement string, pin api.Pin) string {
	return path.Join(record.PlacementDir(placement), chartsDir, segment(pin.Name+"-"+pin.Version+"-"+api.ShortDigest(pin.Digest))+".tgz")
}

func archivesOf(p *record.Placement) (archives map[string]string) {
	for _, snapshot := range p.Snapshots {
		for _, pin := range snapshot.Sources {
			if !pin.Kept {
				continue
			}
			if archives == nil {
				archives = map[string]string{}
			}
			archives[archiveFile(p.ID, pin)] = pin.Archive
		}
	}
	return archives
}

func (e *encoder) archives(before, p *record.Placement) {
	had, wanted := archivesOf(before), archivesOf(p)
	for name := range had {
		if _, kept := wanted[name]; !kept {
			e.remove(name)
		}
	}
	for name, archive := range wanted {
		if _, stored := had[name]; !stored {
			e.write(name, []byte(archive))
		}
	}
}

func (d *decoder) archives(p *record.Placement) {
	loaded := map[string]string{}
	for _, snapshot := range p.Snapshots {
		for i, pin := range snapshot.Sources {
			if !pin.Kept {
				continue
			}
			name := archiveFile(p.ID, pin)
			if loaded[name] == "" {
				loaded[name] = string(d.load(name))
			}
			snapshot.Sources[i].Archive = loaded[name]
		}
	}
}
