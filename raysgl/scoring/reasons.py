"""Why a model flags an image, as the column `reason` words it."""

MISFILED, UNLIKE, FITS_NONE = "misfiled", "unlike its category", "fits no category"
DEFECT, UNREADABLE = "a defect", "unreadable"
