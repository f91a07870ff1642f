#pragma once

#include <cstdio>
#include <cstdlib>

#include "acl/acl.h"

// Ends the program, with the runtime's explanation, if a call has failed.
inline void check(aclError status) {
  if (status != ACL_SUCCESS) {
    std::fprintf(stderr, "Status %d: %s\n", status, aclGetRecentErrMsg());
    std::exit(1);
  }
}
