// Command apidiff lists the incompatible changes between two copies of a
// module, and fails if the changelog does not name one of them. Unlike the command
// in x/exp, it compares an alias of an internal type field by field.
//
//	apidiff CHANGELOG OLD_FOLDER NEW_FOLDER PACKAGE...
package main

import (
	"errors"
	"fmt"
	"go/types"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 5 {
		log.Fatal("usage: apidiff CHANGELOG OLD_FOLDER NEW_FOLDER PACKAGE...")
	}
	changelog, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	found, err := breaks(os.Args[2], os.Args[3], os.Args[4:])
	if err != nil {
		log.Fatal(err)
	}
	if missing := unannounced(found, string(changelog)); len(missing) > 0 {
		log.Fatalf("incompatible changes:\n%s\nUndo each, or add a row to the first section of %s whose first cell names it, as in `Type.Method`.",
			strings.Join(missing, "\n"), os.Args[1])
	}
}

// changeCell finds the first cell of each table row that has an upgrade step in its second.
var changeCell = regexp.MustCompile(`(?m)^\|([^|\n]+)\| *[^|\s]`)

// unannounced returns the breaks that the changelog's first section does not name. Only
// the cells that describe a change count, since an upgrade step names what still works.
func unannounced(breaks []string, changelog string) []string {
	_, section, _ := strings.Cut(changelog, "\n## ")
	section, _, _ = strings.Cut(section, "\n## ")
	var changes string
	for _, row := range changeCell.FindAllStringSubmatch(section, -1) {
		changes += row[1]
	}
	return slices.DeleteFunc(slices.Clone(breaks), func(change string) bool {
		pkg, rest, _ := strings.Cut(change, ": ")
		name, _, _ := strings.Cut(rest, ": ")
		return strings.Contains(changes, "`"+name+"`") || strings.Contains(changes, "`"+pkg+"."+name+"`")
	})
}

// breaks returns each incompatible change as "PACKAGE: NAME: WHAT".
func breaks(oldDir, newDir string, patterns []string) (found []string, err error) {
	before, oldErr := load(oldDir, patterns)
	after, newErr := load(newDir, patterns)
	if err := errors.Join(oldErr, newErr); err != nil {
		return nil, err
	}
	for path, old := range before {
		for _, change := range apidiff.Changes(old, after[path]).Changes {
			if !change.Compatible {
				name, what, _ := strings.Cut(change.Message, ": ")
				found = append(found, old.Name()+": "+plainName(name)+": "+what)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

// plainName spells a method as Type.Method. apidiff writes (*Type).Method,
// and for an aliased type also the paths of both packages.
func plainName(name string) string {
	name, _, _ = strings.Cut(name, ", method set of ")
	parts := strings.Split(strings.NewReplacer("(*", "", ")", "").Replace(name), ".")
	return strings.Join(parts[max(0, len(parts)-2):], ".")
}

// load returns the packages by path.
func load(dir string, patterns []string) (map[string]*types.Package, error) {
	// With NeedImports and NeedDeps all of them share one object for each type.
	mode := packages.NeedName | packages.NeedTypes | packages.NeedImports | packages.NeedDeps
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: mode}, patterns...)
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, fmt.Errorf("the packages in %s do not compile", dir)
	}
	byPath := map[string]*types.Package{}
	for _, pkg := range loaded {
		adoptAliased(pkg.Types)
		byPath[pkg.PkgPath] = pkg.Types
	}
	return byPath, nil
}

// adoptAliased makes each internal type that pkg exports by an alias look as if
// pkg had declared it. apidiff knows another package's type only by its name, and
// the results of release 9ae9297 are such aliases.
func adoptAliased(pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		alias, isType := pkg.Scope().Lookup(name).(*types.TypeName)
		if !isType || !alias.Exported() {
			continue
		}
		if named, ok := types.Unalias(alias.Type()).(*types.Named); ok && isInternal(named.Obj().Pkg()) {
			*named.Obj() = *types.NewTypeName(alias.Pos(), pkg, name, named)
		}
	}
}

func isInternal(pkg *types.Package) bool {
	return pkg != nil && strings.Contains(pkg.Path(), "/internal/")
}
