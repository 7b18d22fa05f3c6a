package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	library "github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/logging"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	jsonstore "github.com/getsops/sops/v3/stores/json"
	yamlstore "github.com/getsops/sops/v3/stores/yaml"
	"go.yaml.in/yaml/v3"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

func init() {
	// The library's warnings quote files, on standard error.
	for _, log := range logging.Loggers {
		log.SetOutput(io.Discard)
	}
}

var (
	yamlFormat   library.Store = &yamlstore.Store{}
	jsonFormat   library.Store = jsonstore.NewStore(&config.JSONStoreConfig{Indent: -1})
	binaryFormat library.Store = &jsonstore.BinaryStore{}
	dotenvFormat library.Store = &dotenv.Store{}
	iniFormat    library.Store = &ini.Store{}

	dotenvMAC  = regexp.MustCompile(`(?m)^sops_mac=ENC\[`)
	iniSection = regexp.MustCompile(`(?m)^\[sops\]$`)
	// hasMetadata is for what does not load. It passes over a file that is carried, indented, inside another.
	hasMetadata = regexp.MustCompile(`(?m)^(sops_mac=ENC\[|\[sops\]$|sops:$|\t"sops": \{$)`)
)

// formatOf returns nil for what the library would follow without bounds: aliases, and keys that nest for ever. SOPS writes neither.
func formatOf(data []byte) library.Store {
	const mostNestedKeys = 10_000
	switch {
	case json.Valid(data):
		return jsonFormat
	case bytes.Count(data, []byte("__map_"))+bytes.Count(data, []byte("__list_")) > mostNestedKeys:
		return nil
	case dotenvMAC.Match(data):
		return dotenvFormat
	case iniSection.Match(data):
		return iniFormat
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return yamlFormat
		} else if err != nil || hasAlias(&doc) {
			return nil
		}
	}
}

func hasAlias(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, hasAlias)
}

// file is an encrypted file, in any of the formats.
type file struct {
	library.Tree
	format library.Store
	leaves []leaf
}

// leaf is one value, as the file has it. As in SOPS, a list's items have the path of the list.
type leaf struct {
	path object.Path
	text string
}

// parse returns nil for a file that SOPS did not write, and an error for one that can no longer be read.
func parse(data []byte) (*file, error) {
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	f := &file{format: formatOf(data)}
	err := guarded(func() (err error) {
		if f.format != nil {
			f.Tree, err = f.format.LoadEncryptedFile(data)
		}
		return err
	})
	switch {
	case err == nil && f.Metadata.MessageAuthenticationCode != "":
	case hasMetadata.Match(data):
		return nil, errAltered
	default:
		return nil, nil
	}
	for _, doc := range f.Branches {
		f.addLeaves(nil, doc)
	}
	if f.format == jsonFormat && len(f.Branches[0]) == 1 && f.Branches[0][0].Key == "data" {
		if _, isText := f.Branches[0][0].Value.(string); isText {
			// That is how SOPS keeps any format that it does not know.
			f.format = binaryFormat
		}
	}
	return f, nil
}

// guarded keeps a file from ending the process. The library is written for a command, and panics on some metadata.
func guarded(use func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errAltered
		}
	}()
	return use()
}

func (f *file) addLeaves(path object.Path, value any) {
	switch value := value.(type) {
	case nil, library.Comment:
	case library.TreeBranch:
		for _, item := range value {
			f.addLeaves(path.Child(fmt.Sprint(item.Key)), item.Value)
		}
	case []any:
		for _, item := range value {
			f.addLeaves(path, item)
		}
	default:
		f.leaves = append(f.leaves, leaf{path, fmt.Sprint(value)})
	}
}

// hasFields reports whether the file is read as YAML.
func (f *file) hasFields() bool { return f.format != dotenvFormat && f.format != iniFormat }

func (f *file) isManifest() bool {
	return f.hasFields() && slices.ContainsFunc(f.Branches, func(doc library.TreeBranch) bool { return has(doc, "apiVersion") && has(doc, "kind") })
}

func has(doc library.TreeBranch, key string) bool {
	return slices.ContainsFunc(doc, func(item library.TreeItem) bool { return item.Key == key })
}

// documents counts those that hold more than comments.
func (f *file) documents() (n int) {
	for _, doc := range f.Branches {
		if slices.ContainsFunc(doc, func(item library.TreeItem) bool { _, comment := item.Key.(library.Comment); return !comment }) {
			n++
		}
	}
	return n
}

var errAltered = errors.New("it was changed after it was encrypted; restore it, and edit it with `sops edit`")

// decrypt returns the value of each ciphertext, if the file is whole. The library's errors may quote a value, so none is passed on.
func (f *file) decrypt(dataKey []byte) (map[string]any, error) {
	cipher := notingCipher{aes.NewCipher(), map[string]any{}, map[string]string{}}
	err := guarded(func() error {
		sum, err := f.Decrypt(dataKey, cipher)
		if err != nil {
			return errAltered
		}
		if mac, err := cipher.Decrypt(f.Metadata.MessageAuthenticationCode, dataKey, f.Metadata.LastModified.Format(time.RFC3339)); err != nil || mac != sum {
			return errAltered
		}
		// A MAC may leave out the fields in clear, and a ciphertext that is copied to one would be shown there.
		for _, l := range f.leaves {
			if _, decrypted := cipher.values[l.text]; decrypted && l.text != "" && cipher.places[l.text] != strings.Join(l.path, ":")+":" {
				return errAltered
			}
		}
		return nil
	})
	return cipher.values, err
}

// plainText is what `sops decrypt` prints. It needs decrypt.
func (f *file) plainText() (text []byte, err error) {
	err = guarded(func() error {
		if text, err = f.format.EmitPlainFile(f.Branches); err != nil {
			return errAltered
		}
		return nil
	})
	return text, err
}

// notingCipher keeps what each ciphertext stood for, with the types that objects have.
type notingCipher struct {
	aes.Cipher
	values map[string]any
	places map[string]string
}

func (c notingCipher) Decrypt(ciphertext string, key []byte, place string) (any, error) {
	// Early versions of SOPS wrote this type, on which the library now panics.
	value, err := c.Cipher.Decrypt(strings.Replace(ciphertext, ",type:bytes]", ",type:str]", 1), key, place)
	c.places[ciphertext] = place
	switch value := value.(type) {
	case int:
		c.values[ciphertext] = int64(value)
	case time.Time:
		c.values[ciphertext] = value.Format(time.RFC3339Nano)
	case string, bool, float64:
		c.values[ciphertext] = value
	}
	return value, err
}
