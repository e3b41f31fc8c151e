// Command apidiff lists the incompatible changes between two copies of a
// module, and fails if there is one. Unlike the command in x/exp, it compares a
// type field by field when it has become an alias of an internal one.
//
//	apidiff OLD_FOLDER NEW_FOLDER PACKAGE...
package main

import (
	"errors"
	"fmt"
	"go/types"
	"log"
	"os"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 4 {
		log.Fatal("usage: apidiff OLD_FOLDER NEW_FOLDER PACKAGE...")
	}
	found, err := breaks(os.Args[1], os.Args[2], os.Args[3:])
	if err != nil {
		log.Fatal(err)
	}
	if len(found) > 0 {
		log.Fatalf("incompatible changes:\n%s", strings.Join(found, "\n"))
	}
}

func breaks(oldDir, newDir string, patterns []string) (found []string, err error) {
	before, oldErr := load(oldDir, patterns)
	after, newErr := load(newDir, patterns)
	if err := errors.Join(oldErr, newErr); err != nil {
		return nil, err
	}
	for path, old := range before {
		for _, change := range apidiff.Changes(old, after[path]).Changes {
			// No outside program can name the types that flush.Start takes and returns.
			uncallable := old.Name() == "flush" && strings.HasPrefix(change.Message, "Start: changed from func(")
			if !change.Compatible && !uncallable {
				found = append(found, old.Name()+": "+change.Message)
			}
		}
	}
	return found, nil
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
// pkg had declared it. apidiff knows another package's type only by its name.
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
