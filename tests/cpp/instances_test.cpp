#include "fixture.h"

INSTANTIATE_TEST_SUITE_P(On, Ops, places(), place_name);
