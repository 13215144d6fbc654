package e2e

import (
	"strconv"
	"testing"
)

func TestSoakFullDiskIsReportedAndItsMemberStillStarts(t *testing.T) {
	r := newRig(t, 1).members(1)
	r.file.etcd = "backup: false"
	const home, data = "/var/lib/reckon-host", "/var/lib/etcd"
	r.sh(1, "for folder in "+home+" "+data+"; do mkdir $folder; mount -t tmpfs -o size=2g,mode=700 tmpfs $folder; done")
	r.apply()

	// Each of these takes all that is left of a filesystem, by shrinking it.
	fill := func(mount string) {
		r.sh(1, "mount -o remount,size=$(($(df -k --output=used "+mount+" | tail -n 1) + 64))k "+mount+"; ! cat /dev/zero >"+mount+"/ballast")
	}
	useUpInodes := func(mount string) {
		r.sh(1, "mount -o remount,nr_inodes=1000 "+mount+"; ! seq -f "+mount+"/ballast%g 1000 | xargs touch")
	}
	free := func(mount string) {
		r.sh(1, "mount -o remount,rw,size=2g,nr_inodes=100k "+mount+"; rm -f "+mount+"/ballast*")
	}
	fence := func() int {
		number, err := strconv.Atoi(r.sh(1, "sed -n 3p "+home+"/claim"))
		r.check(err)
		return number
	}
	startsDespite := func(message string) {
		t.Helper()
		before := fence()
		r.expect(1, r.applyArgs(), "DiskFull", message)
		if state := r.sh(1, "systemctl show --value -p ActiveState etcd"); state != "active" || fence() <= before {
			t.Fatalf("etcd is %s, and the fence has gone from %d to %d", state, before, fence())
		}
	}

	r.step("the disk of the claim")
	r.sh(1, "systemctl stop etcd")
	fill(home)
	startsDespite(home + " is full")
	free(home)
	r.sh(1, "systemctl stop etcd")
	useUpInodes(home)
	startsDespite(home + " has no inodes left")
	free(home)

	r.step("/run, where etcd's launcher writes")
	r.sh(1, "systemctl stop etcd")
	fill("/run")
	startsDespite("/run is full")
	free("/run")

	r.step("the disk of the data, under a member that runs and one that has stopped")
	fill(data)
	r.expect(1, r.applyArgs(), "DiskFull", data+" is full")
	free(data)
	r.reckon("pause")
	r.sh(1, "systemctl stop etcd; mount -o remount,ro "+data)
	r.expect(1, r.applyArgs(), "DiskFull", data+" is read-only")
	free(data)
	r.reckon("resume")
	r.apply().healthy(1)
}
