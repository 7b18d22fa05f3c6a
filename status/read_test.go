package status_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fleetwave/fleetwave/status"
)

// checkout stands for os.DirFS of a clone of the status branch.
func checkout() fstest.MapFS {
	archive, err := txtar.ParseFile("testdata/format-1.txtar")
	if err != nil {
		log.Fatal(err)
	}
	files := fstest.MapFS{}
	for _, file := range archive.Files {
		files[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	return files
}

func ExampleRead() {
	fleet, err := status.Read(checkout())
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range fleet.Placements {
		for _, c := range p.Clusters {
			if p.Name == "shop" {
				fmt.Printf("%s runs %s (%.7s) and is %s\n", c.Name, c.Version, c.Revision, c.Health)
			}
		}
	}
	// Output:
	// staging runs v1.2.0 (4e07408) and is Healthy
	// canary runs v1.2.0 (4e07408) and is Healthy
	// prod-eu runs v1.0.0 (5feceb6) and is Healthy
	// prod-us runs v1.0.0 (5feceb6) and is Unreachable
}

func TestReadSaysWhyItCannot(t *testing.T) {
	damaged := checkout()
	delete(damaged, "placements/shop/snapshots.yaml")
	for name, tc := range map[string]struct {
		branch fs.FS
		want   error
	}{
		"no folder":      {os.DirFS(t.TempDir() + "/absent"), fs.ErrNotExist},
		"another branch": {fstest.MapFS{"README.md": {}}, status.ErrForeign},
		"a later format": {fstest.MapFS{"format.yaml": {Data: []byte("version: 99\n")}}, status.ErrTooNew},
		"a missing file": {damaged, status.ErrUnusable},
	} {
		if _, err := status.Read(tc.branch); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}
