package conformance

import (
	"bytes"
	"path/filepath"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

func TestCasesAreFoundWithTheirValues(t *testing.T) {
	dir, values := t.TempDir(), t.TempDir()
	must(t, files{"web/Chart.yaml": nil, "web/charts/inner/Chart.yaml": nil, "web/ci/small.yaml": []byte("small"), "web.values.yaml": []byte("beside")}.write(dir))
	must(t, files{"web.values.yaml": []byte("unused"), "hooks.values.yaml": []byte("apart")}.write(values))
	chart, err := loader.Load("testdata/charts/hooks")
	must(t, err)
	_, err = chartutil.Save(chart, filepath.Join(dir, "archives"))
	must(t, err)

	find := func(only ...string) (found []string, err error) {
		cases, err := Search{Folders: []string{dir}, Values: values, CI: true, Only: only}.Cases()
		for _, c := range cases {
			found = append(found, c.Name+": "+string(bytes.Join(c.Values, []byte(", "))))
		}
		return found, err
	}
	all, err := find()
	must(t, err)
	equal(t, all, []string{"hooks: apart", "web: beside", "web/small: beside, small"})
	some, err := find("web/*")
	must(t, err)
	equal(t, some, all[2:])
	if _, err := find("web", "typo"); err == nil {
		t.Error("a pattern that matches nothing is accepted")
	}
	if _, err := (Search{Folders: []string{values}}).Cases(); err == nil {
		t.Error("a folder with no chart is accepted")
	}
}

func TestAnUpgradeRaisesTheChartsOwnVersions(t *testing.T) {
	const dependency = "dependencies:\n- name: inner\n  version: 1.0.0\n"
	r := newRelease(files{"Chart.yaml": []byte("version: v1.2.9-rc.1\nappVersion: \"3.10\"\n" + dependency)}, nil, false).withNewVersions()
	equal(t, string(r.second["Chart.yaml"]), "version: v1.2.10-rc.1\nappVersion: \"3.11\"\n"+dependency)
}
