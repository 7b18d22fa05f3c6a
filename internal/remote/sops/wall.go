package sops

import (
	"errors"
	"fmt"
	"slices"
)

// Wall says which files a walled source may have opened.
type Wall struct {
	Namespaces []string
	// Own are the keys that are listed for the source, and Others those listed for any. Each is an age recipient.
	Own, Others []string
}

// Within returns the keys for a walled source: its own or, if it has none, those that are no one's.
func (k Keys) Within(wall Wall) Keys {
	within := Keys{StandIns: k.StandIns && k.identities == nil, wall: &wall}
	for _, identity := range k.identities {
		// A file can claim any recipient, so it is the key that is asked.
		recipient := recipientOf(identity)
		if slices.Contains(wall.Own, recipient) || wall.Own == nil && !slices.Contains(wall.Others, recipient) {
			within.identities = append(within.identities, identity)
		}
	}
	return within
}

var errNotTheirs = errors.New("a walled source with no decryptionKeys may have only manifests opened that name one of its namespaces; " +
	"write metadata.namespace into the file before it is encrypted, or give the source a key of its own")

// admit says why a file that a shared key has opened may be another team's. The MAC covers the namespace, so a copy cannot be moved.
func (w *Wall) admit(f *file, values map[string]any) error {
	if w == nil || w.Own != nil {
		return nil
	}
	named := 0
	for _, l := range f.leaves {
		if !slices.Equal(l.path, []string{"metadata", "namespace"}) {
			continue
		}
		namespace := l.text
		if plain, encrypted := values[l.text]; encrypted {
			namespace = fmt.Sprint(plain)
		} else if f.MACOnlyEncrypted {
			return errNotTheirs
		}
		if named++; !slices.Contains(w.Namespaces, namespace) {
			return errNotTheirs
		}
	}
	if named == 0 || named < f.documents() {
		return errNotTheirs
	}
	return nil
}

// documents counts those that hold anything.
func (f *file) documents() (n int) {
	for _, doc := range f.docs {
		if len(doc.Content) > 0 {
			n++
		}
	}
	return n
}
