package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// file is an encrypted file, in any of the formats.
type file struct {
	metadata
	leaves []leaf
	// docs are those of YAML or JSON, without the metadata. A dotenv file has none.
	docs []*yaml.Node
}

// parse returns nil for a file that SOPS did not write.
func parse(data []byte) *file {
	if dotenvMAC.Match(data) {
		return parseDotenv(data)
	}
	f := &file{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) && f.MAC != "" {
			return f
		} else if err != nil {
			return nil
		}
		root := doc.Content[0]
		if i := indexOf(root, "sops"); i >= 0 {
			if f.MAC == "" && root.Content[i+1].Decode(&f.metadata) != nil {
				return nil
			}
			root.Content = slices.Delete(root.Content, i, i+2)
		}
		f.docs = append(f.docs, root)
		eachScalar(root, nil, func(path []string, node *yaml.Node) { f.leaves = append(f.leaves, leaf{path, macSpelling(node)}) })
	}
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// eachScalar follows no alias: SOPS writes none. As in SOPS, a list's items have the path of the list.
func eachScalar(node *yaml.Node, path object.Path, visit func([]string, *yaml.Node)) {
	if node.Kind == yaml.ScalarNode {
		visit(path, node)
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode {
			eachScalar(child, path, visit)
		} else if i%2 == 1 {
			eachScalar(child, path.Child(node.Content[i-1].Value), visit)
		}
	}
}

func macSpelling(node *yaml.Node) string {
	var value any
	_ = node.Decode(&value)
	switch v := value.(type) {
	case nil:
		return ""
	case bool:
		return map[bool]string{true: "True", false: "False"}[v]
	case int:
		return strconv.Itoa(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case time.Time:
		return v.Format(time.RFC3339Nano)
	}
	return node.Value
}

var (
	dotenvMAC      = regexp.MustCompile(`(?m)^sops_mac=ENC\[`)
	dotenvKey      = regexp.MustCompile(`^sops_(key_groups__list_0__map_)?age__list_\d+__map_enc$`)
	dotenvMetadata = regexp.MustCompile(`(?m)^(sops_|#ENC\[).*\n?`)
)

func parseDotenv(data []byte) *file {
	f := &file{}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
		switch value = strings.ReplaceAll(value, `\n`, "\n"); {
		case key == "sops_mac":
			f.MAC = value
		case key == "sops_lastmodified":
			f.LastModified = value
		case key == "sops_mac_only_encrypted":
			f.MACOnlyEncrypted = value == "true"
		case dotenvKey.MatchString(key):
			f.Age = append(f.Age, recipient{Enc: value})
		case strings.HasSuffix(key, "__map_recipient") && strings.HasPrefix(key, "sops_") && len(f.Age) > 0:
			f.Age[len(f.Age)-1].Recipient = value
		case key != "" && key[0] != '#' && !strings.HasPrefix(key, "sops_"):
			f.leaves = append(f.leaves, leaf{[]string{key}, value})
		}
	}
	return f
}

func (f *file) isManifest() bool {
	return slices.ContainsFunc(f.docs, func(doc *yaml.Node) bool { return indexOf(doc, "apiVersion") >= 0 && indexOf(doc, "kind") >= 0 })
}

// plainText is the whole file, decrypted. SOPS keeps any format that it does not know as JSON with one field.
func (f *file) plainText(values map[string]any, asJSON bool) string {
	if asJSON && len(f.leaves) == 1 && slices.Equal(f.leaves[0].path, []string{"data"}) {
		content, _ := values[f.leaves[0].text].(string)
		return content
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	for _, doc := range f.docs {
		fill(doc, values)
		var value any
		if asJSON && doc.Decode(&value) == nil {
			indented, _ := json.MarshalIndent(value, "", "\t")
			return string(indented) + "\n"
		}
		_ = encoder.Encode(doc)
	}
	_ = encoder.Close()
	return out.String()
}

// fill puts the values in place, and drops comments.
func fill(node *yaml.Node, values map[string]any) {
	if value, ok := values[node.Value]; ok {
		_ = node.Encode(value)
	}
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	if node.Kind == yaml.SequenceNode {
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool { return listComment.MatchString("- " + item.Value) })
	}
	for _, child := range node.Content {
		fill(child, values)
	}
}

// listComment is a comment within a list, which SOPS turns into an item.
var listComment = regexp.MustCompile(`(?m)^ *- ENC\[AES256_GCM,\S*,type:comment\]\r?$`)
