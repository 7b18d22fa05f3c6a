package cluster

import (
	"fmt"

	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// Expect gives the identity that a cluster must have, or "" once it has left the fleet. It
// reports whether that ends the work on another cluster of the same name, whose assignments are then forgotten.
func (f *Fleet) Expect(cluster, identity string) (replaced bool) {
	f.mu.Lock()
	old := f.members[cluster]
	if old != nil {
		if was := old.client.Identity(); was != identity && f.names[was] == cluster {
			delete(f.names, was)
		} else if was == identity && identity != "" {
			f.mu.Unlock()
			return false
		}
	}
	if delete(f.members, cluster); identity != "" {
		f.members[cluster] = newMember(f, cluster, identity)
		if f.names[identity] == "" {
			f.names[identity] = cluster
		}
	}
	f.mu.Unlock()
	if old == nil {
		return false
	}
	old.mu.Lock()
	forgotten := map[string]*work.Assignment{}
	for placement := range old.slots {
		forgotten[placement] = nil
	}
	old.mu.Unlock()
	old.assign(forgotten)
	return true
}

// claimIdentity refuses a placement that would reach one cluster under two names, at two
// versions. The name that was there first keeps it, and only that one has the identity.
func (p *pass) claimIdentity() string {
	f, identity := p.fleet, p.client.Identity()
	if identity == "" {
		return ""
	}
	f.mu.Lock()
	first := f.members[f.names[identity]]
	if first == nil && f.members[p.name] == p.member {
		f.names[identity] = p.name
	}
	f.mu.Unlock()
	if first == nil || first.name == p.name {
		return identity
	}
	first.mu.Lock()
	twin := first.slots[p.Placement] != nil
	first.mu.Unlock()
	if twin {
		p.noteOutage(server.Outage(fmt.Errorf("its credentials lead to cluster %s, which has this placement too; correct them, or remove one MemberCluster", first.name)))
	}
	return ""
}
