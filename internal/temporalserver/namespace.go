package temporalserver

import (
	"context"
	"fmt"
	"maps"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	persistencespb "go.temporal.io/server/api/persistence/v1"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/common/persistence/serialization"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/resolver"
	"go.temporal.io/server/common/searchattribute/sadefs"
	schema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"

	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

// applyNamespace creates the namespace or brings it up to spec. It writes to the
// database before the services start, since they would learn of a change made
// through the API only at their next cache refresh, seconds later.
func applyNamespace(ctx context.Context, cfg *config.SQL, spec temporalconfig.NamespaceSpec) error {
	blank, err := schema.NewNamespaceConfig(clusterName, spec.Name, false, nil)
	if err != nil {
		return err
	}
	if err := schema.CreateNamespaces(cfg, blank); err != nil { // keeps one that exists
		return err
	}

	db, err := sql.NewSQLDB(sqlplugin.DbKindMain, cfg, resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	defer db.Close()
	rows, err := db.SelectFromNamespace(ctx, sqlplugin.NamespaceFilter{Name: &spec.Name})
	if err != nil {
		return err
	}
	row, codec := &rows[0], serialization.NewSerializer()
	detail, err := codec.NamespaceDetailFromBlob(persistence.NewDataBlob(row.Data, row.DataEncoding))
	if err != nil {
		return err
	}
	detail.Config.Retention = durationpb.New(spec.Retention)
	if err := addKeywords(detail.Config, spec.Keywords); err != nil {
		return err
	}
	blob, err := codec.NamespaceDetailToBlob(detail)
	if err != nil {
		return err
	}
	row.Data, row.DataEncoding = blob.GetData(), blob.GetEncodingType().String()
	_, err = db.UpdateNamespace(ctx, row)
	return err
}

// addKeywords gives each new search attribute a free Keyword column of the
// visibility table. The others keep theirs, which hold the values of past runs.
func addKeywords(cfg *persistencespb.NamespaceConfig, names []string) error {
	if cfg.CustomSearchAttributeAliases == nil {
		cfg.CustomSearchAttributeAliases = map[string]string{}
	}
	nameOf := cfg.CustomSearchAttributeAliases
	known := slices.Collect(maps.Values(nameOf))

	var free []string
	for column, kind := range sadefs.GetDBIndexSearchAttributes(nil).CustomSearchAttributes {
		if kind == enumspb.INDEXED_VALUE_TYPE_KEYWORD && nameOf[column] == "" {
			free = append(free, column)
		}
	}
	slices.Sort(free)
	for _, name := range names {
		if slices.Contains(known, name) {
			continue
		}
		if len(free) == 0 {
			return fmt.Errorf("no Keyword column is left for search attribute %s", name)
		}
		nameOf[free[0]], free = name, free[1:]
	}
	return nil
}
