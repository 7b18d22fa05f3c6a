package conformance

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"
)

// Case is a chart with values.
type Case struct {
	// Name is the chart's, followed for one of its ci/ files by a slash and that file's.
	Name string
	// Chart is a folder or an archive.
	Chart string
	// Values are merged in this order.
	Values [][]byte
	// size is that of the chart's files, in bytes.
	size int
}

// Search says where cases come from.
type Search struct {
	// Folders are charts, or hold charts at most two levels down.
	Folders []string
	// Values is a folder with NAME.values.yaml for the charts that have none beside them.
	Values string
	// CI adds a case for each file in a chart's ci/ folder.
	CI bool
	// Only holds patterns for names, as path.Match reads them. With none, every case is taken.
	Only []string
}

// Cases returns at least one case, or an error.
func (s Search) Cases() (cases []Case, err error) {
	for _, folder := range s.Folders {
		charts, err := chartsIn(folder, 2)
		if err != nil {
			return nil, err
		}
		if len(charts) == 0 {
			return nil, fmt.Errorf("%s holds no chart", folder)
		}
		for _, location := range charts {
			found, err := s.casesOf(location)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", location, err)
			}
			cases = append(cases, found...)
		}
	}
	numberRepeatedNames(cases)
	return pick(cases, s.Only)
}

func chartsIn(location string, depth int) (charts []string, err error) {
	info, err := os.Stat(location)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(location, "Chart.yaml")); err == nil || isArchive(location) {
		absolute, err := filepath.Abs(location)
		return []string{absolute}, err
	}
	if !info.IsDir() || depth == 0 {
		return nil, nil
	}
	entries, err := os.ReadDir(location)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		inner, err := chartsIn(filepath.Join(location, entry.Name()), depth-1)
		if err != nil {
			return nil, err
		}
		charts = append(charts, inner...)
	}
	return charts, nil
}

func isArchive(location string) bool { return strings.HasSuffix(location, ".tgz") }

func (s Search) casesOf(location string) ([]Case, error) {
	files, err := readChart(location)
	if err != nil {
		return nil, err
	}
	base := Case{Name: filepath.Base(location), Chart: location}
	for _, content := range files {
		base.size += len(content)
	}
	if isArchive(location) {
		var metadata chart.Metadata
		if err := yaml.Unmarshal(files["Chart.yaml"], &metadata); err != nil {
			return nil, err
		}
		base.Name = metadata.Name
	}
	if base.Values, err = s.valuesFor(base); err != nil {
		return nil, err
	}
	cases := []Case{base}
	for name, content := range files {
		if s.CI && path.Dir(name) == "ci" && path.Ext(name) == ".yaml" {
			c := base
			c.Name += "/" + strings.TrimSuffix(path.Base(name), ".yaml")
			c.Values = append(slices.Clone(base.Values), content)
			cases = append(cases, c)
		}
	}
	slices.SortFunc(cases, func(a, b Case) int { return strings.Compare(a.Name, b.Name) })
	return cases, nil
}

func (s Search) valuesFor(c Case) ([][]byte, error) {
	const suffix = ".values.yaml"
	candidates := []string{strings.TrimSuffix(c.Chart, ".tgz") + suffix, filepath.Join(filepath.Dir(c.Chart), c.Name+suffix)}
	if s.Values != "" {
		candidates = append(candidates, filepath.Join(s.Values, c.Name+suffix))
	}
	for _, name := range candidates {
		if content, err := os.ReadFile(name); !os.IsNotExist(err) {
			return [][]byte{content}, err
		}
	}
	return nil, nil
}

func numberRepeatedNames(cases []Case) {
	seen := map[string]int{}
	for i, c := range cases {
		if seen[c.Name]++; seen[c.Name] > 1 {
			cases[i].Name = fmt.Sprintf("%s~%d", c.Name, seen[c.Name])
		}
	}
}

func pick(cases []Case, patterns []string) ([]Case, error) {
	if len(patterns) == 0 {
		return cases, nil
	}
	picked := map[string]bool{}
	for _, pattern := range patterns {
		matches := 0
		for _, c := range cases {
			if matched, _ := path.Match(pattern, c.Name); matched {
				picked[c.Name] = true
				matches++
			}
		}
		if matches == 0 {
			return nil, fmt.Errorf("no case is named %q", pattern)
		}
	}
	return slices.DeleteFunc(cases, func(c Case) bool { return !picked[c.Name] }), nil
}
