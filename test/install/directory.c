// A name service like NIS or LDAP, for glibc: its users and groups are in no file that a program could read instead.
#include <errno.h>
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>

static char *nobody[] = {NULL}, *researchers[] = {"ann", NULL};
static struct passwd users[] = {
	{"lsfadmin", "x", 5000, 5000, "", "/home/lsfadmin", "/bin/sh"},
	{"ann", "x", 5001, 5000, "", "/home/ann", "/bin/sh"},
};
static struct group groups[] = {{"staff", "x", 5000, nobody}, {"research", "x", 5100, researchers}};

#define COUNT(table) (sizeof table / sizeof *table)
#define LOOKUP(function, key_type, entry_type, table, matches)                                                   \
	enum nss_status _nss_directory_##function(key_type key, entry_type *found, char *room, size_t size, int *error) { \
		for (entry_type *entry = table; entry < table + COUNT(table); entry++) {                                    \
			if (matches) {                                                                                          \
				*found = *entry;                                                                                    \
				return NSS_STATUS_SUCCESS;                                                                          \
			}                                                                                                       \
		}                                                                                                           \
		*error = ENOENT;                                                                                            \
		return NSS_STATUS_NOTFOUND;                                                                                 \
	}

LOOKUP(getpwnam_r, const char *, struct passwd, users, !strcmp(entry->pw_name, key))
LOOKUP(getpwuid_r, uid_t, struct passwd, users, entry->pw_uid == key)
LOOKUP(getgrnam_r, const char *, struct group, groups, !strcmp(entry->gr_name, key))
LOOKUP(getgrgid_r, gid_t, struct group, groups, entry->gr_gid == key)

// glibc finds a user's groups by going through them all.
static __thread size_t next;

enum nss_status _nss_directory_setgrent(int stay_open) {
	next = 0;
	return NSS_STATUS_SUCCESS;
}

enum nss_status _nss_directory_getgrent_r(struct group *found, char *room, size_t size, int *error) {
	if (next == COUNT(groups))
		return NSS_STATUS_NOTFOUND;
	*found = groups[next++];
	return NSS_STATUS_SUCCESS;
}
