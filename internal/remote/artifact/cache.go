package artifact

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// DefaultCacheMiB is the cache's size, unless the operator gives another.
const DefaultCacheMiB = 1024

// unfinished starts the name of what is still being downloaded.
const unfinished = "tmp-"

// Cache is a disposable folder, which several processes may share. What was used longest ago goes first.
type Cache struct {
	Dir      string
	MaxBytes int64
}

func (c *Cache) path(key string) string { return filepath.Join(c.Dir, object.Digest([]byte(key))) }

// open returns nil for what the cache lacks.
func (c *Cache) open(key string) *os.File {
	file, err := os.Open(c.path(key))
	if err != nil {
		return nil
	}
	_ = os.Chtimes(file.Name(), time.Time{}, time.Now())
	return file
}

func (c *Cache) create() (*os.File, error) {
	// A team's repository may have Secrets in clear.
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, errors.Join(err, errors.New("set --cache-dir"))
	}
	return os.CreateTemp(c.Dir, unfinished)
}

func (c *Cache) scratch() (dir string, err error) { return os.MkdirTemp(c.Dir, unfinished) }

func (c *Cache) keep(name, key string) error {
	defer c.trim()
	return os.Rename(name, c.path(key))
}

func (c *Cache) trim() {
	entries, _ := os.ReadDir(c.Dir)
	var kept []fs.FileInfo
	for _, entry := range entries {
		switch info, err := entry.Info(); {
		case err != nil:
		case !strings.HasPrefix(entry.Name(), unfinished):
			kept = append(kept, info)
		case time.Since(info.ModTime()) > time.Hour:
			// Its process was killed.
			_ = os.RemoveAll(filepath.Join(c.Dir, entry.Name()))
		}
	}
	slices.SortFunc(kept, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for _, info := range kept {
		if size += info.Size(); size > c.MaxBytes {
			_ = os.Remove(filepath.Join(c.Dir, info.Name()))
		}
	}
}

func pinKey(remote api.Remote) string { return "pin " + string(object.Encode(remote)) }

// notePin remembers what a remote last meant. A failure costs only the use of it offline.
func (c *Cache) notePin(pin api.Pin) {
	file, err := c.create()
	if err != nil {
		return
	}
	defer os.Remove(file.Name())
	if errors.Join(json.NewEncoder(file).Encode(pin), file.Close()) == nil {
		_ = c.keep(file.Name(), pinKey(pin.Remote))
	}
}

func (c *Cache) lastPin(remote api.Remote) (pin api.Pin, found bool) {
	file := c.open(pinKey(remote))
	if file == nil {
		return pin, false
	}
	defer file.Close()
	return pin, json.NewDecoder(file).Decode(&pin) == nil
}
