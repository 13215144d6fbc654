package kubernetes

import (
	"context"
	"strings"

	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// adminsBinding names a ClusterRoleBinding, and begins the name of its group.
const adminsBinding = "reckon:admins"

var clusterAdmin = rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "ClusterRole", Name: "cluster-admin"}

// Admins returns the group of reckon's that its binding makes administrators, if there is one.
func (c *Client) Admins(ctx context.Context) (string, error) {
	binding, err := c.rbac.ClusterRoleBindings().Get(ctx, adminsBinding, meta.GetOptions{})
	if err != nil {
		return "", client.IgnoreNotFound(err)
	}
	for _, subject := range binding.Subjects {
		if binding.RoleRef == clusterAdmin && subject.Kind == rbac.GroupKind && strings.HasPrefix(subject.Name, adminsBinding+":") {
			return subject.Name, nil
		}
	}
	return "", nil
}

// BindAdmins makes the binding anew, for that group alone.
func (c *Client) BindAdmins(ctx context.Context, group string) error {
	bindings := c.rbac.ClusterRoleBindings()
	// A binding's role cannot be changed.
	if err := client.IgnoreNotFound(bindings.Delete(ctx, adminsBinding, meta.DeleteOptions{})); err != nil {
		return err
	}
	_, err := bindings.Create(ctx, &rbac.ClusterRoleBinding{
		ObjectMeta: meta.ObjectMeta{Name: adminsBinding}, RoleRef: clusterAdmin,
		Subjects: []rbac.Subject{{APIGroup: rbac.GroupName, Kind: rbac.GroupKind, Name: group}},
	}, meta.CreateOptions{})
	return err
}
