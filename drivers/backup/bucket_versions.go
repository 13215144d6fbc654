package backup

import (
	"context"
	"fmt"
	"slices"

	"github.com/minio/minio-go/v7/pkg/lifecycle"
)

// checkVersionsExpire fails if deleted objects take room for ever. Their versions are left
// to the bucket, whose owner has turned them on to undo a deletion, also one of ours.
func (b *bucket) checkVersionsExpire(ctx context.Context) error {
	if !b.versioned.Load() {
		return nil
	}
	expires := func(rule lifecycle.Rule) bool {
		return rule.Status == "Enabled" && !rule.NoncurrentVersionExpiration.IsDaysNull()
	}
	ctx, cancel := withSilenceCancel(ctx)
	defer cancel()
	if settings, err := b.client.GetBucketLifecycle(ctx, b.name); err == nil && slices.ContainsFunc(settings.Rules, expires) {
		return nil
	}
	return fmt.Errorf("%s has versioning, so pruning frees no room; add a lifecycle rule with NoncurrentVersionExpiration, and allow s3:GetLifecycleConfiguration", b)
}
