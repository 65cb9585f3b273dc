#pragma once

#include "actions/actions.h"
