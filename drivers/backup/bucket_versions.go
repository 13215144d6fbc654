package backup

import (
	"context"
	"fmt"
	"slices"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/lifecycle"
)

// removeVersions deletes an object for good where the bucket has versioning, under which a plain delete only
// hides it. It reports whether the object is gone. Only an upload that was repeated has more than one version.
func (b *bucket) removeVersions(ctx context.Context, key string) (gone bool) {
	for range maxTries {
		found, err := b.client.StatObject(ctx, b.name, key, minio.StatObjectOptions{})
		if err != nil || found.VersionID == "" {
			return answerOf(err).Code == minio.NoSuchKey
		}
		if err := b.client.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{VersionID: found.VersionID}); err != nil {
			// Some servers without versioning call every object's version "null".
			if found.VersionID != "null" && answerOf(err).StatusCode != 0 {
				b.keepsVersions.Store(true)
			}
			return false
		}
	}
	return false
}

// checkVersionsExpire fails if deleted objects take room for ever. A bucket that guards its versions for a time is as it should be.
func (b *bucket) checkVersionsExpire(ctx context.Context) error {
	if !b.keepsVersions.Load() {
		return nil
	}
	expires := func(rule lifecycle.Rule) bool {
		return rule.Status == "Enabled" && !rule.NoncurrentVersionExpiration.IsDaysNull()
	}
	ctx, cancel := withGivingUp(ctx)
	defer cancel()
	if settings, err := b.client.GetBucketLifecycle(ctx, b.name); err == nil && slices.ContainsFunc(settings.Rules, expires) {
		return nil
	}
	return fmt.Errorf("%s has versioning and refuses to delete versions, so pruning frees no room; allow s3:DeleteObjectVersion, "+
		"or add a lifecycle rule with NoncurrentVersionExpiration and allow s3:GetLifecycleConfiguration", b)
}
